"""A hand-written template that shows all that nuclei learns from a handshake."""

import json

from policyql.functions.tls import Handshake


def template(severity="info", **blocks):
    return json.dumps(
        {"id": "a", "info": {"name": "A", "author": "policyql", "severity": severity}, **blocks}
    )


def handshake_template(**options):
    fields = (
        "[.tls_version, .cipher, .subject_dn // '', .issuer_dn, .subject_an // [], "
        "((.not_after | fromdateiso8601) - now | . / 86400 | floor), .fingerprint_hash.sha256] | tojson"
    )
    extractors = [{"type": "json", "json": [fields.replace("'", '"')]}]
    return template(ssl=[{"address": "{{Host}}:{{Port}}", "extractors": extractors, **options}])


def seen_by_nuclei(result):
    version, cipher, subject, issuer, names, days, sha256 = json.loads(*result.extracted)
    texts = [text.encode() for text in (f"1.{version[-1]}", cipher, subject, issuer)]
    return Handshake(*texts, tuple(name.encode() for name in names), days, sha256.encode())
