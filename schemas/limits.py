"""Limits on what a caller may send. docs/limits.md states each one."""

MIB = 1024 * 1024

# A 10 MiB attachment is 13.4 MiB in base64, and 18.3 MiB inside a raw MIME message that is encoded again.
BODY_BYTES_MAX = 20 * MIB
DOCUMENT_DEPTH_MAX = 32
DOCUMENT_VALUES_MAX = 500_000
FORM_FIELDS_MAX = 1_000
KEY_BYTES_MAX = 255
LABEL_BYTES_MAX = 255
SECRET_BYTES_MAX = 1 * MIB
# SES, Postmark and Resend all stop here.
RECIPIENTS_MAX = 50
# A page of large items ends early, so that its size does not multiply by its length.
PAGE_BYTES = 8 * MIB

# A reply up to the first size reaches its first caller; one up to the second is also replayed.
REPLY_BYTES_MAX = 16 * MIB
REPLAY_BYTES_MAX = 1 * MIB
