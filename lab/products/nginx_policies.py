"""nginx with lax and with strict headers, cookies and TLS."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from lab import HOST_NAME, Address, Instance, Product, Sandbox
from lab.web_server import NGINX, start_nginx

LAX = """
    ssl_protocols TLSv1 TLSv1.1 TLSv1.2;
    ssl_ciphers AES128-SHA:@SECLEVEL=0;
    add_header Content-Security-Policy "default-src * 'unsafe-inline' 'unsafe-eval'";
    add_header Referrer-Policy unsafe-url;
    add_header Set-Cookie "shop_session=made-up; Path=/";
    add_header Set-Cookie "theme=dark; Secure; SameSite=Lax";
    add_header Cache-Control "public, max-age=600";
"""
STRICT = """
    ssl_protocols TLSv1.2 TLSv1.3;
    ssl_ciphers ECDHE+AESGCM;
    add_header Strict-Transport-Security "max-age=31536000";
    add_header Content-Security-Policy "default-src 'self'; frame-ancestors 'self'";
    add_header X-Content-Type-Options nosniff;
    add_header Set-Cookie "shop_session=made-up; Path=/; Secure; HttpOnly; SameSite=Lax";
    add_header Cache-Control "private, max-age=600";
"""
# nginx gives plain HTTP on a TLS port the status 497, so one port can stand for both 80 and 443.
SERVES_PLAIN_HTTP = "ssl_ciphers ECDHE+AESGCM; error_page 497 =200 /shop/index.html;"
REDIRECTS = f"{STRICT} error_page 497 =301 https://$http_host$request_uri;"
AUTHORITY = "Lab CA"


def certificate_directives(box: Sandbox, issuer: str, days_left: int) -> str:
    """`openssl req` cannot make a certificate that has expired."""
    key, authority_key = (rsa.generate_private_key(65537, 2048) for _ in range(2))
    end = datetime.now(UTC) + timedelta(days=days_left, hours=12)
    certificate = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string(f"CN={issuer}"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={HOST_NAME}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=end - timedelta(days=365),
        not_valid_after=end,
    ).sign(key if issuer == HOST_NAME else authority_key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    both = box.write("site.pem", certificate.public_bytes(pem) + private)
    return f"ssl_certificate {both}; ssl_certificate_key {both};"


def serve(box: Sandbox, directives: str, issuer: str, days_left: int) -> None:
    box.write("www/shop/index.html", "<!DOCTYPE html><h1>Shop</h1>")
    certificate = certificate_directives(box, issuer, days_left)
    start_nginx(box, f"server_tokens off; {certificate} {directives}", "ssl")


def start_lax(box: Sandbox) -> Address:
    serve(box, LAX, HOST_NAME, days_left=-30)
    return box.https("/shop")


def start_plain(box: Sandbox) -> Address:
    serve(box, SERVES_PLAIN_HTTP, AUTHORITY, days_left=5)
    return box.http("/shop")


def start_strict(box: Sandbox) -> Address:
    serve(box, STRICT, AUTHORITY, days_left=180)
    return box.https("/shop")


def start_redirecting(box: Sandbox) -> Address:
    serve(box, REDIRECTS, AUTHORITY, days_left=180)
    return box.http("/shop")


EVIDENCE = {
    "cookie-flags": "cookie=shop_session",
    "cookie-without-secure": "cookie=shop_session",
    "csp-weak-scripts": "",
    "hsts-missing": "",
    "security-headers": "",
    "session-page-cacheable": "cookie=shop_session path=/",
    "tls-certificate": f"(subject=CN={HOST_NAME})?",
    "tls-old-versions": "",
    "tls-weak-cipher": "suite=TLS_RSA_WITH_AES_128_CBC_SHA",
}
SERVER = Product(
    "nginx with TLS",
    NGINX,
    start_strict,
    [
        Instance("lax", fires=EVIDENCE, start=start_lax),
        Instance(
            "also plain",
            fires=["https-redirect-missing", "security-headers", "tls-certificate"],
            start=start_plain,
        ),
        Instance("strict", secures=list(EVIDENCE)),
        Instance("redirecting", secures=["https-redirect-missing"], start=start_redirecting),
    ],
)
