"""Any AWS operation, as `POST /{service}/{Operation}` with JSON parameters.

The other modules here use botocore's models, serializers, signers and parsers, but no session and no client. Those are
what read configuration, look for credentials, invent tokens, presign URLs and make requests of their own. The modules
are imported on first use, because most processes never need botocore.
"""

import re

from schemas.accounts import Account
from schemas.capabilities import require
from schemas.errors import ApiError, invalid_field
from schemas.messages import Forward, Reply, Request
from schemas.providers.aws import AwsSendCredentials
from workers.providers.base import Ask
from workers.providers.relays.base import Relay

_PATH = re.compile(r"/([a-z0-9-]{1,100})/([A-Z][A-Za-z0-9]{0,199})/?")
# Whether a request can be built does not depend on the region.
_ANY_REGION = "us-east-1"


class Aws(Relay):
    name = "aws"
    title = "AWS"
    # The SMS route keeps its credentials under the same name.
    credentials_schema = AwsSendCredentials()
    reply_headers = frozenset({"x-amzn-requestid", "x-amz-request-id", "x-amz-id-2"})
    doubt_advice = (
        "If the parameters held the operation's idempotency token, such as ClientToken, repeat them unchanged soon "
        "(DynamoDB keeps one for 10 minutes), and AWS will not act twice. If not, check at AWS first."
    )

    def authorize(self, grants: str, forward: Forward) -> None:
        service, operation = _names(forward)
        try:
            require(grants, f"relay:aws:{service}:{operation}")
        except ApiError:
            if any(grant.startswith("relay:aws") for grant in grants.splitlines()):
                from workers.providers.relays.aws.models import find_operation

                # A misspelt name needs correcting, not granting.
                find_operation(service, operation)
            raise

    def validate(self, forward: Forward) -> None:
        from workers.providers.relays.aws.requests import prepare

        if forward.method != "POST":
            raise ApiError("method_not_allowed", "Every AWS operation is a POST here, even one that only reads.")
        if forward.query:
            raise invalid_field("query", "AWS's parameters go in the JSON body.")
        prepare(*_names(forward), forward.body, _ANY_REGION)

    def build(self, forward: Forward, account: Account, environment: str, ask: Ask) -> Request:
        from workers.providers.relays.aws.requests import prepare

        return prepare(*_names(forward), forward.body, account.credentials["region"]).signed(account)

    def read(self, forward: Forward, request: Request, reply: Reply) -> Reply:
        from workers.providers.relays.aws.replies import as_json

        return super().read(forward, request, as_json(*_names(forward), reply))


def _names(forward: Forward) -> tuple[str, str]:
    if not (names := _PATH.fullmatch(forward.path)):
        raise invalid_field("path", "Name a service and an operation, as in /relay/aws/sqs/SendMessage.")
    return names[1], names[2]
