"""Generated TLS servers, and the offers that tls steps make to them."""

from policyql.functions.tls import OLDER_CIPHER, VERSIONS, Handshake

_SUBJECTS = [b"CN=app.example", b"CN=app.example, O=Acme", b"CN={{x}}", "CN=中文 §Host§".encode(), b"O=a'b"]
_NAMES = [b"app.example", b"*.app.example", b"APP.example", b"{{x}}.example", b"a,b.example"]
_NEWEST_CIPHERS = [b"TLS_AES_128_GCM_SHA256", b"TLS_AES_256_GCM_SHA384", b"TLS_CHACHA20_POLY1305_SHA256"]


def spoken(rng):
    """A handshake for each version that a server speaks, oldest first."""
    certificate = Handshake(
        cert_subject=rng.choice(_SUBJECTS),
        cert_issuer=rng.choice(_SUBJECTS),
        cert_names=tuple(rng.choices(_NAMES, k=rng.randint(0, 3))),
        cert_days_left=rng.choice([-400, -1, 0, 1, 10, 90, 4000]),
    )
    return tuple(
        certificate._replace(
            tls_version=version.encode(),
            cipher=rng.choice(_NEWEST_CIPHERS) if version == VERSIONS[-1] else OLDER_CIPHER,
        )
        for version in sorted(rng.sample(VERSIONS, rng.randint(1, 3)))
    )


def agreed(handshakes, oldest, newest):
    """The newest that both sides speak, or None."""
    return next(
        (each for each in reversed(handshakes) if oldest <= each.tls_version.decode() <= newest), None
    )


def offer(rng, handshakes):
    """The lines of a tls step, and the handshake to steer its clauses by."""
    oldest, newest = sorted(rng.choices(VERSIONS, k=2)) if rng.random() < 0.5 else (VERSIONS[0], VERSIONS[-1])
    lines = [f'min_version: "{oldest}"'] * (oldest != VERSIONS[0])
    lines += [f'max_version: "{newest}"'] * (newest != VERSIONS[-1])
    lines += ["port: 8443"] * (rng.random() < 0.2)
    return lines, agreed(handshakes, oldest, newest) or handshakes[-1]
