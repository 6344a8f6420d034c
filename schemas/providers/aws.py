"""AWS credentials, and the SendTextMessage request of AWS End User Messaging."""

from schemas.providers.shape import Shape
from schemas.providers.values import NOT_BLANK, Flag, Pairs, choice, integer, line, matching, secret, text

_NO_SPACE = matching(r"\S+", "Must not be empty or hold white space.")
_NAME_OR_ARN = matching(r"[A-Za-z0-9_:/+-]+", "Must be a name, number, id or ARN, with no spaces.")


class AwsCredentials(Shape):
    access_key_id = text(matching(r"[A-Za-z0-9_-]{1,128}", "Not an access key id."), required=True)
    secret_access_key = secret(required=True)
    session_token = secret()
    region = text(matching(r"[a-z]{2,4}(-[a-z]{1,16}){1,2}-[0-9]{1,2}", "Not a region like us-east-1."), required=True)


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
        most=5,
    )
    DestinationCountryParameters = Pairs(choice("IN_TEMPLATE_ID", "IN_ENTITY_ID"), text(_NO_SPACE, longest=64))
    DryRun = Flag()
    ProtectConfigurationId = text(_NAME_OR_ARN, longest=256)
    MessageFeedbackEnabled = Flag()
