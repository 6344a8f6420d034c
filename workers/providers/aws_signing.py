"""Hosts and SigV4 signatures for any AWS service, from explicit keys alone.

botocore is imported on first use: web processes load this module and never sign.
"""

import re
from functools import cache
from typing import Any

from schemas.accounts import Account
from schemas.messages import Request


def origin(account: Account, host_prefix: str) -> str:
    region = account.credentials["region"]
    return account.base_url or f"https://{host_prefix}.{region}.{_dns_suffix(region)}"


def sign(request: Request, signing_name: str, credentials: dict[str, Any]) -> Request:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    keys = Credentials(credentials["access_key_id"], credentials["secret_access_key"], credentials.get("session_token"))
    signed = AWSRequest(request.method, request.url, request.headers, request.body)
    SigV4Auth(keys, signing_name, credentials["region"]).add_auth(signed)
    return Request(request.method, request.url, dict(signed.headers), request.body)


@cache
def _dns_suffix(region: str) -> str:
    from botocore.loaders import Loader

    # The default search path starts in the home directory, where a file could send our requests elsewhere.
    loader = Loader([Loader.BUILTIN_DATA_PATH], include_default_search_paths=False)
    for partition in loader.load_data("partitions")["partitions"]:
        if re.match(partition["regionRegex"], region):
            return str(partition["outputs"]["dnsSuffix"])
    return "amazonaws.com"
