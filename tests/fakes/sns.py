"""Amazon SNS's signed envelopes, and the certificate that goes with them."""

from base64 import b64encode
from datetime import UTC, datetime, timedelta
from functools import cache
from uuid import uuid4

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

TOPIC = "arn:aws:sns:us-east-1:123456789012:events"
ORIGIN = "https://sns.us-east-1.amazonaws.com"
CERTIFICATE_PATH = "/SimpleNotificationService-0123456789abcdef.pem"
CONFIRMATION_TARGET = f"/?Action=ConfirmSubscription&TopicArn={TOPIC}&Token=dummy"


def envelope(message, **changes):
    """A notification, signed after the changes."""
    signed = {
        "Type": "Notification",
        "MessageId": str(uuid4()),
        "TopicArn": TOPIC,
        "Message": message,
        "Timestamp": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
    } | changes
    unsigned = {
        "SignatureVersion": signed.pop("SignatureVersion", "1"),
        "SigningCertURL": signed.pop("SigningCertURL", ORIGIN + CERTIFICATE_PATH),
    }
    text = "".join(f"{name}\n{value}\n" for name, value in sorted(signed.items()) if value is not None)
    algorithm = hashes.SHA1() if unsigned["SignatureVersion"] == "1" else hashes.SHA256()
    signature = _key().sign(text.encode(), padding.PKCS1v15(), algorithm)
    return signed | unsigned | {"Signature": b64encode(signature).decode()}


def confirmation(**changes):
    fields = {"Type": "SubscriptionConfirmation", "Token": "dummy", "SubscribeURL": ORIGIN + CONFIRMATION_TARGET}
    return envelope("You have chosen to subscribe to the topic.", **fields | changes)


@cache
def certificate():
    name, now = x509.Name.from_rfc4514_string("CN=sns.amazonaws.com"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, _key().public_key(), 1, now, now + timedelta(days=1))
    return builder.sign(_key(), hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


@cache
def _key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)
