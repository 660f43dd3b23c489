"""A handshake's version and cipher are not made to measure: they are tried from those that exist."""

from collections.abc import Iterator

from policyql import ir
from policyql.ir.walk import constant_texts, subexpressions
from policyql.testing.solver.goals import StepTerm
from policyql.testing.solver.stage import Staging

# Of each family, one that a real server can still be made to speak.
_CIPHERS_OF_1_3 = (b"TLS_AES_128_GCM_SHA256", b"TLS_AES_256_GCM_SHA384", b"TLS_CHACHA20_POLY1305_SHA256")
_OLDER_CIPHERS = (
    b"TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    b"TLS_RSA_WITH_AES_256_CBC_SHA",
    b"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    b"TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    b"TLS_RSA_WITH_3DES_EDE_CBC_SHA",
    b"TLS_RSA_WITH_RC4_128_SHA",
    b"TLS_RSA_WITH_NULL_SHA",
    b"TLS_RSA_EXPORT_WITH_RC4_40_MD5",
)


def changes(stage: Staging, test: StepTerm) -> Iterator[None]:
    """Pauses after each version or cipher, if the test reads one."""
    if not stage.has_handshakes:
        return
    parts = subexpressions(test.expression)
    for term in (stage.resolved(test.part(each)) for each in parts):
        if not isinstance(term.expression, ir.Call) or stage.drafts[term.step].handshake is None:
            continue
        if term.expression.function == "tls_version":
            yield from _versions(stage, term.step)
        elif term.expression.function == "cipher":
            named = [text for text in constant_texts(*parts) if text.startswith(b"TLS_")]
            yield from _ciphers(stage, term.step, named)


def _versions(stage: Staging, step: int) -> Iterator[None]:
    draft = stage.drafts[step].handshake
    for version in reversed(draft.versions) if draft else ():
        if draft := stage.edit(step).handshake:
            draft.version = version
            yield


def _ciphers(stage: Staging, step: int, named: list[bytes]) -> Iterator[None]:
    for cipher in (*_CIPHERS_OF_1_3, *_OLDER_CIPHERS, *named):
        if (draft := stage.edit(step).handshake) is None:
            return
        fitting = [each for each in draft.versions if _goes_with(cipher, each)]
        if fitting:
            draft.cipher, draft.version = cipher, draft.version if draft.version in fitting else fitting[-1]
            yield


def _goes_with(cipher: bytes, version: bytes) -> bool:
    if cipher in _CIPHERS_OF_1_3:
        return version == b"1.3"
    # The suites with a newer hash than SHA-1 came with TLS 1.2.
    return version == b"1.2" or (version != b"1.3" and cipher.endswith((b"_SHA", b"_MD5")))
