"""AWS credentials, and the SendTextMessage request of AWS End User Messaging."""

from schemas.providers.shape import Shape
from schemas.providers.values import NOT_BLANK, Flag, Pairs, choice, integer, line, matching, secret, text

CONTEXT_ENTRIES_MAX = 5

_REGION = r"[a-z]{2,4}(-[a-z]{1,16}){1,2}-[0-9]{1,2}"
_TOPIC = rf"arn:aws[a-z-]{{0,16}}:sns:{_REGION}:[0-9]{{12}}:[A-Za-z0-9_-]{{1,256}}"
_NO_SPACE = matching(r"\S+", "Must not be empty or hold white space.")
_NAME_OR_ARN = matching(r"[A-Za-z0-9_:/+-]+", "Must be a name, number, id or ARN, with no spaces.")


class AwsCredentials(Shape):
    access_key_id = text(matching(r"[A-Za-z0-9_-]{1,128}", "Not an access key id."), required=True)
    secret_access_key = secret(required=True)
    session_token = secret()
    region = text(matching(_REGION, "Not a region like us-east-1."), required=True)


class AwsSendCredentials(AwsCredentials):
    sns_topic_arn = text(matching(_TOPIC, "Not a topic's ARN like arn:aws:sns:us-east-1:123456789012:events."))
    configuration_set = text(matching(r"[A-Za-z0-9_-]{1,64}", "Must be 1 to 64 letters, digits, '_' or '-'."))


class AwsTextMessage(Shape):
    DestinationPhoneNumber = text(
        matching(r"\+?[1-9][0-9]{1,18}", "Must be an E.164 number such as +12025550123, with no spaces."),
        required=True,
    )
    OriginationIdentity = text(_NAME_OR_ARN, longest=256)
    MessageBody = text(NOT_BLANK, longest=1600, required=True)
    MessageType = choice("TRANSACTIONAL", "PROMOTIONAL")
    Keyword = line(NOT_BLANK, longest=30)
    ConfigurationSetName = text(_NAME_OR_ARN, longest=256)
    MaxPrice = text(matching(r"[0-9]{0,2}\.[0-9]{1,5}", 'Must be US dollars with a decimal point, such as "0.05".'))
    TimeToLive = integer(5, 259_200)
    Context = Pairs(
        text(_NO_SPACE, longest=100),
        text(matching(r"(?s)\S(.*\S)?", "Must not be empty, or start or end with white space."), longest=800),
        most=CONTEXT_ENTRIES_MAX,
    )
    DestinationCountryParameters = Pairs(choice("IN_TEMPLATE_ID", "IN_ENTITY_ID"), text(_NO_SPACE, longest=64))
    DryRun = Flag()
    ProtectConfigurationId = text(_NAME_OR_ARN, longest=256)
    MessageFeedbackEnabled = Flag()
