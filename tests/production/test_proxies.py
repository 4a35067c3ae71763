"""`vcweb web` behind proxies."""

from urllib.parse import urlencode

from tests.support.processes import eventually

CSRF = "a" * 32


def test_behind_two_proxies_one_persons_guesses_lock_no_one_else_out(install):
    web = install.web(VCWEB_PUBLIC_URL="https://vcweb.example", VCWEB_PROXY_COUNT="2")
    eventually(lambda: web.answers("/healthz"))

    def guess(client, claiming="192.0.2.66"):
        headers = {
            "Host": "vcweb.example",
            "Origin": "https://vcweb.example",
            "Content-Type": "application/x-www-form-urlencoded",
            "Cookie": f"vcweb_csrf={CSRF}",
            "X-Forwarded-Proto": "https",
            "X-Forwarded-For": f"{claiming}, {client}, 10.0.0.5",
        }
        form = urlencode({"username": "admin", "csrfmiddlewaretoken": CSRF})
        return web.request("POST", "/login/", headers=headers, body=form).status

    assert [guess("198.51.100.7", f"192.0.2.{n}") for n in range(6)] == [200] * 5 + [429]
    assert guess("198.51.100.8") == 200
