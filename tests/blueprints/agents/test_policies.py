"""Who may call each row of the policy table."""

from dataclasses import replace

import pytest

from ledger.retry.routes import ROUTES, SCOPES
from tests.blueprints.agents.cases import INBOUND, Scene, stored, with_new_key
from tests.harness.principals import new_member, new_service

KEYED = [name for name in ROUTES if name != INBOUND]
one_backend = pytest.mark.parametrize("backend", ["sqlite"])


@pytest.fixture
def scene(rig):
    rig.stop_worker()
    return Scene(new_member(rig))


def requests(scene, names):
    """Preparing a restoration deletes the agent, so that has a scene of its own."""
    return {name: (Scene(scene.owner) if name == "agents.restore" else scene).request(name) for name in names}


def statuses(requests, user):
    return {name: request.by(user, "k").status for name, request in requests.items()}


@one_backend
def test_routes_and_rows_match_one_to_one(rig):
    served = [
        (method, rule.rule.rstrip("/"))
        for rule in rig.flask.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
        if rule.rule.startswith("/api/v1")
    ]

    assert sorted(served) == sorted((route.method, f"/api/v1{route.path}") for route in ROUTES.values())


def test_services_have_exactly_these_writes_and_each_needs_a_scope():
    open_to_services = [route for route in ROUTES.values() if "service" in route.callers]
    written = {route.name.partition(".")[0] for route in open_to_services if route.method != "GET"}

    assert written == {"agents", "messages", "contacts", "peer_links"}
    assert [route.name for route in open_to_services if route.scope is None] == ["ping"]


def test_no_route_answers_without_a_credential_of_this_api(rig, scene):
    # The order makes each part before the agent is switched off.
    asked = requests(scene, reversed(ROUTES))
    asked[INBOUND].path = asked[INBOUND].path.partition("?")[0]
    before, application_key = stored(rig), rig.new_app().secret

    for token in ("", "ow_wrong", "\xff", application_key):
        assert statuses(asked, replace(scene.owner, token=token)) == dict.fromkeys(ROUTES, 401)
    as_bearer = {"Authorization": f"Bearer {application_key}"}
    assert {rig.request(each.method, f"/api/v1{each.path}", as_bearer).status for each in asked.values()} == {401}
    assert asked[INBOUND].by(scene.owner).status == 401
    assert stored(rig) == before


@one_backend
def test_a_token_works_in_either_header_and_only_on_this_api(rig, scene):
    as_bearer = {"Authorization": f"bearer {scene.owner.token}"}

    assert rig.request("GET", "/api/v1/ping", as_bearer).json == scene.owner.get("/ping/").json
    assert (scene.owner.get("/ping/").status, rig.request("GET", "/usage", as_bearer).status) == (200, 401)


def test_the_wrong_kind_of_caller_is_forbidden(rig, scene):
    callers = {"organization": with_new_key(scene.owner, "organization"), "service": new_service(rig, [scene.agent_id])}

    for kind, user in callers.items():
        asked = requests(scene, [name for name in KEYED if kind not in ROUTES[name].callers])
        before = stored(rig)
        assert (set(statuses(asked, user).values()), stored(rig)) == ({403}, before)


@pytest.mark.parametrize("scope", SCOPES)
@one_backend
def test_a_service_needs_the_scope_and_no_other(rig, scene, scope):
    for name in (name for name, route in ROUTES.items() if route.scope == scope):
        own = Scene(scene.owner)
        request, agent_ids = own.request(name), [own.agent_id, own.peer_id]

        assert request.by(new_service(rig, agent_ids, set(SCOPES) - {scope})).status == 403, name
        allowed = request.by(new_service(rig, agent_ids, [scope])).status
        assert allowed == 404 if name == "operations.read" else allowed < 300, name


def test_what_belongs_to_someone_else_does_not_exist(rig, scene):
    asked = requests(scene, [name for name in reversed(KEYED) if "<" in ROUTES[name].path])
    for_services = {name: request for name, request in asked.items() if "service" in ROUTES[name].callers}
    members = [new_member(rig), with_new_key(scene.owner, "organization")]
    members += [new_member(rig, kind, org="other") for kind in ("personal", "organization")]
    services = [new_service(rig, [scene.peer_id]), new_service(rig, org="other")]
    before = stored(rig)

    for user in members:
        assert statuses(asked, user) == dict.fromkeys(asked, 404)
    for user in services:
        assert statuses(for_services, user) == dict.fromkeys(for_services, 404)
    for user in members:
        lists = ("/agents/", "/agents/browser-use/", "/tasks/browser-use/")
        assert [user.get(path).json["count"] for path in lists] == [0, 0, 0]
    assert stored(rig) == before


def test_a_part_cannot_be_reached_through_another_agent(rig, scene):
    stranger = Scene(new_member(rig))
    asked = requests(scene, [name for name in KEYED if ROUTES[name].path.count("<") == 2])
    for request in asked.values():
        request.path = request.path.replace(scene.agent_id, stranger.agent_id)
        request.path = request.path.replace(scene.browser_id, stranger.browser_id)
    before = stored(rig)

    assert {name: each.by(stranger.owner).status for name, each in asked.items()} == dict.fromkeys(asked, 404)
    assert stored(rig) == before


@pytest.mark.parametrize("bad_id", ["x", "%00", "%ff", "0" * 5000])
def test_an_id_that_is_not_one_is_not_found(scene, bad_id):
    for route in (route for route in ROUTES.values() if "<" in route.path):
        path = "/".join(bad_id if part.startswith("<") else part for part in route.path.split("/"))

        assert scene.owner.request(route.method, f"{path}/?t=secret", key="k").status == 404, route.name


def test_an_organizations_agent_belongs_to_it_and_not_to_its_creator(rig):
    creator, colleague = new_member(rig, "organization"), new_member(rig, "organization")
    agent_id = creator.new_agent()

    assert (colleague.message(agent_id).status, with_new_key(creator).message(agent_id).status) == (201, 404)
