"""The console in a real Chromium, on the demo's airline."""

import os
import re
import shutil
from pathlib import Path

import httpx
import pytest
from installation import Installation, started
from playwright.sync_api import expect, sync_playwright

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with started("demo", "--serve") as printed:
        assert printed["sign_in"] == f"{printed['url']}/console/sign-in#token={printed['token']}"
        yield Installation(tmp_path_factory.mktemp("demo"), printed["url"], printed["token"])


@pytest.fixture
def visit(browser):
    """Signs in by link. Any script error, policy violation or outside request fails the test."""
    contexts, faults = [], []

    def signed_in(server, token=None, **options):
        contexts.append(browser.new_context(base_url=server.url, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(server.url) or faults.append(sent.url))
        page.goto(f"/console/sign-in#token={token or server.token}")
        page.wait_for_url("/console")
        return page

    yield signed_in
    for context in contexts:
        context.close()
    assert faults == []


def crawl(page):
    """Opens one page of each kind that links lead to, and gives its kind."""
    waiting, seen = ["/console"], set()
    while waiting:
        path = waiting.pop(0)
        kind = re.sub(
            r"[^/]*[\d*A-Z][^?]*(?=/approve|/reject|/export|$)",
            "N",
            path.split("?")[0].split("#")[0],
        )
        if kind in seen or kind.endswith(("export", "evidence")):
            continue
        seen.add(kind)
        reply = page.goto(path)
        assert reply.ok and len(reply.body()) < 300_000, path
        expect(page.locator("[data-waiting]")).to_have_count(0, timeout=30_000)
        yield kind
        waiting += page.eval_on_selector_all(
            "a[href^='/']", "all => all.map(a => a.getAttribute('href'))"
        )


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
def test_every_page_opens_and_fits_the_window(visit, demo, scheme, width):
    page, kinds = visit(demo, color_scheme=scheme, viewport={"width": width, "height": 800}), set()
    for kind in crawl(page):
        kinds.add(kind)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(
                path=Path(folder) / f"{scheme}{kind.replace('/', '-')}.png", full_page=True
            )
    wanted = "flights/N versions/N releases releases/N proposals/N runs runs/N audit audit/reach"
    assert {f"/console/{kind}" for kind in wanted.split()} <= kinds


def test_a_departure_is_read_by_keyboard_and_pointer(visit, demo):
    page = visit(demo)
    page.keyboard.press("/")
    page.keyboard.type("px 0101\n")
    page.wait_for_url("**/flights/PX101")
    page.goto("/console/flights/PX101?departure=2026-12-18&class=Y/M")
    page.locator(".plot").focus()
    page.keyboard.press("End")
    flown = demo.run("curve PX101/Y/M 2026-12-18")["cumulative"][-1]
    expect(page.locator(".tip")).to_contain_text(f"Actual since: {flown:.0f}")
    expect(page.locator(".tip")).to_contain_text(re.compile("production.* to .*classic.*Profile"))
    page.locator(".plot").hover(position={"x": 1, "y": 50})
    expect(page.locator(".tip")).to_contain_text("90 days beforeBooked")


def test_a_proposal_is_approved_and_rolled_back_with_confirmation(visit, demo):
    page = visit(demo)
    release = demo.run("resolve PX100/Y/M")["release"]
    page.get_by_role("link", name="Open the newest").click()
    expect(page.locator(".facts")).to_contain_text(re.compile(r"test_wape [\d.]+ → [\d.]+"))
    page.get_by_role("link", name="Approve…").click()
    assert demo.run("resolve PX100/Y/M")["release"] == release
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("h1")).to_contain_text("approved")
    assert demo.run("releases")[0]["approved_by"] == "demo"

    page.goto("/console/releases")
    page.get_by_role("link", name="Roll back…").click()
    page.get_by_label("Reason").fill(MARKUP)
    page.get_by_role("button", name="Roll back").click()
    expect(page.locator(".facts")).to_contain_text(MARKUP)
    page.get_by_role("link", name="Reject…").click()
    page.get_by_role("button", name="Reject").click()
    expect(page.locator("h1")).to_contain_text("rejected")


def test_an_auditors_questions_and_downloads(visit, demo):
    page = visit(demo, demo.issue("audit-team", "auditor"))
    page.goto("/console/audit")
    page.get_by_role("button", name="Verify now").click()
    expect(page.locator("main")).to_contain_text(
        re.compile("nothing was altered.*audit-team"), timeout=60_000
    )
    page.get_by_label("Kind").select_option("channel_protected")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody tr")).to_have_text([re.compile("operator.*Two people")])
    page.get_by_label("Version, release or run").fill("production@1")
    with page.expect_download() as bundle:
        page.get_by_role("button", name="Download").click()
    assert demo.run("verify --bundle", bundle.value.path())["ok"]
    page.get_by_label("Key").fill("PX100/Y/M")
    page.keyboard.press("Enter")
    expect(page.locator("tbody")).to_contain_text("PX100/Y/M@1")
    page.goto("/console/runs/1")
    with page.expect_download() as file:
        page.get_by_role("link", name="CSV").click()
    assert file.value.path().read_text().startswith("flight,cabin,booking_class")


def test_empty_states_give_the_next_command_and_markup_stays_text(visit, server):
    page = visit(server)
    for path, command in [
        ("", "train --promote"),
        ("/runs", "run"),
        ("/bookings", "bookings import"),
    ]:
        page.goto(f"/console{path}")
        expect(page.locator("main")).to_contain_text(f"paxcast {command}")
    (server.home / MARKUP.replace("/", "")).write_text("data")
    options = [f"--{flag}={MARKUP}" for flag in ("note", "reason", "tag=t", "param=p")]
    dataset = f"--dataset=train={MARKUP.replace('/', '')}"
    (server.home / "model").write_text("weights")
    server.run("publish SU1/Y/M model --family external --promote production", dataset, *options)
    for path in ["versions/SU1/Y/M@1", "releases", "audit", f"flights?q={MARKUP.replace('/', '')}"]:
        page.goto(f"/console/{path}")
        expect(page.locator("main")).to_contain_text("<img src=x")
        assert page.locator("main img, main script").count() == 0
    page.goto("/console/versions/SU1/Y/M@1")
    expect(page.locator(".tag")).to_have_text("t=" + MARKUP)


def test_sessions_and_forms_are_guarded(visit, server):
    for content in "ab":
        (server.home / "model").write_text(content)
        server.run("publish SU1/Y/M model --family external --promote production")
    issued = server.run("token create job --role reader")
    reader, admin = visit(server, issued["token"]), visit(server)
    (cookie,) = admin.context.cookies()
    assert cookie["httpOnly"] and server.token not in cookie["value"] and "token" not in admin.url

    def post(page, path, proof=None, **headers):
        cookies = {each["name"]: each["value"] for each in page.context.cookies()}
        data = {"proof": proof or page.locator("[name=proof]").first.input_value()}
        return httpx.post(
            server.url + path, data=data, cookies=cookies, headers=headers, trust_env=False
        )

    rollback = "/console/rollback/production"
    assert post(admin, rollback, reader.locator("[name=proof]").input_value()).status_code == 403
    assert post(admin, rollback, origin="https://other.example").status_code == 403
    assert post(admin, "/console/sign-in", **{"sec-fetch-site": "cross-site"}).status_code == 403
    assert post(admin, "/v1/channels/production/rollback").status_code == 401
    assert "lacks the permission" in post(reader, rollback).text
    assert reader.request.get("/console/audit/evidence?subject=production@1").status == 403
    assert len(server.run("log --kind access_refused")) == len(server.run("releases")) == 2
    reply = post(admin, rollback)
    assert (
        reply.status_code == 303
        and "default-src 'none'" in reply.headers["content-security-policy"]
    )

    server.run(f"token revoke {issued['id']}")
    reader.goto("/console/runs")
    reader.get_by_label("Token").fill(server.token)
    reader.keyboard.press("Enter")
    reader.wait_for_url("/console/runs")
    admin.get_by_role("button", name="Sign out").click()
    admin.context.add_cookies([cookie])
    admin.goto("/console")
    expect(admin.locator("h1")).to_have_text("Sign in")


def test_the_series_report_works_as_a_file(browser, tmp_path):
    rows = [f"<b>{name}</b>,2026-01-{day:02},{day % 7}" for name in "ab" for day in range(1, 29)]
    (tmp_path / "in.csv").write_text("\n".join(["unique_id,ds,y", *rows]))
    Installation(tmp_path, "").run("series in.csv --horizon 7 --out out.csv --plot report.html")
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("h2")).to_have_text(["<b>a</b>", "<b>b</b>"])
    page.locator(".plot").first.focus()
    expect(page.locator(".tip")).to_contain_text(re.compile("4 Feb 2026Forecast: .* to "))
