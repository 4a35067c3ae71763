"""Signing in through OpenID Connect, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import new_page
from tests.support.processes import server
from tests.support.provider import CLIENT, provider


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with provider() as issuer:
        settings = {f"VCWEB_OIDC_{name.upper()}": value for name, value in CLIENT.items()}
        settings |= {"VCWEB_OIDC_ISSUER": issuer.url, "VCWEB_OIDC_NAME": "Lab ID"}
        settings["VCWEB_OIDC_ROLES"] = "cn=sre,ou=groups=operator; voices=member:speech"
        with server(tmp_path_factory.mktemp("sso"), "demo", **settings) as demo, new_page() as page:
            yield demo, issuer, page


def sign_in(site, path="/", button="Allow", **claims):
    demo, issuer, page = site
    issuer.claims = claims
    page.context.clear_cookies()
    page.goto(demo.url + path)
    page.get_by_role("link", name="Continue with Lab ID").click()
    page.get_by_role("button", name=button).click()
    return page


def test_a_persons_groups_are_their_roles_until_the_next_sign_in(site):
    person = {"sub": "1", "preferred_username": "researcher"}
    page = sign_in(site, "/pod-groups/", groups=["voices", "unknown"], **person)
    expect(page.get_by_role("heading", name="Pod groups")).to_be_visible()
    assert set(page.locator('td[data-label="Queue"]').all_inner_texts()) == {"speech"}
    page = sign_in(site, groups="cn=sre,ou=groups", **person)
    expect(page.get_by_role("link", name="New queue")).to_be_visible()
    page = sign_in(site, **person)
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    expect(page.get_by_role("link", name="New queue")).to_have_count(0)


@pytest.mark.parametrize("name", ["admin", "名前 <b>", None])
def test_whatever_name_the_provider_gives_a_newcomer_is_a_viewer(site, name):
    page = sign_in(site, sub=f"is {name}", preferred_username=name, email="same@example.org")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    expect(page.get_by_role("link", name="New queue")).to_have_count(0)


def test_a_refusal_leads_back_to_the_form_with_a_reason(site):
    page = sign_in(site, button="Deny")
    expect(page.get_by_role("alert")).to_contain_text("Lab ID did not succeed")
