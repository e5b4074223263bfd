"""Makes the keys, certificates and token of a new lab in the directory that is named."""

import os
import secrets
import sys
from datetime import datetime, timedelta, timezone
from ipaddress import ip_address
from pathlib import Path

import asyncssh
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

API_NAMES = [x509.DNSName("localhost"), *(x509.IPAddress(ip_address(at)) for at in ("127.0.0.1", "10.213.0.1"))]
SIGNS_CERTIFICATES = x509.KeyUsage(
    key_cert_sign=True,
    crl_sign=False,
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    encipher_only=False,
    decipher_only=False,
)


def new_key(file: Path) -> rsa.RSAPrivateKey:
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pem = serialization.Encoding.PEM
    file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return key


def certificate(name: str, key: rsa.RSAPrivateKey, authority: rsa.RSAPrivateKey) -> bytes:
    now, is_authority = datetime.now(timezone.utc), key is authority
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
        .issuer_name(x509.Name.from_rfc4514_string("CN=lab-ca"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(minutes=5))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()), critical=False)
        .add_extension(SIGNS_CERTIFICATES if is_authority else x509.SubjectAlternativeName(API_NAMES), is_authority)
        .sign(authority, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )


def write_cluster_keys(pki: Path) -> None:
    pki.mkdir(exist_ok=True)
    new_key(pki / "sa.key")
    authority = new_key(pki / "ca.key")
    (pki / "api.crt").write_bytes(certificate("lab-ca", authority, authority))
    (pki / "serve.crt").write_bytes(certificate("lab", new_key(pki / "serve.key"), authority))
    token = secrets.token_hex(16)
    (pki / "token").write_text(f"{token}\n")
    (pki / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")


def write_ssh_keys(lab: Path) -> None:
    for name in ("id", "host_key"):
        key = asyncssh.generate_private_key("ssh-ed25519")
        key.write_private_key(lab / name)
        key.write_public_key(lab / f"{name}.pub")
    host_key = (lab / "host_key.pub").read_text()
    # For Ansible's network_cli, which reads only ~/.ssh/known_hosts, and with paramiko no wildcards.
    (lab / ".ssh").mkdir(exist_ok=True)
    (lab / ".ssh/known_hosts").write_text(f"[127.0.2.1]:2222,[127.0.3.1]:2222 {host_key}")
    (lab / "known_hosts").write_text(f"[127.0.*]:* {host_key}")


if __name__ == "__main__":
    os.umask(0o077)
    write_cluster_keys(Path(sys.argv[1]) / "pki")
    write_ssh_keys(Path(sys.argv[1]))
