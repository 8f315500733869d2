import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.api.gateway.desk import CODE
from turnledger.gateway.token_settings import local_tokens

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = "<script>window.ran = 1</script><img src=x onerror=window.ran=1>"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
async def browser():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need chromium on the PATH."
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=[*QUIET, "--disable-sync"])
        yield browser
        await browser.close()


@pytest.fixture
async def open_page(browser, desk):
    """Any script error, or any request to another server, fails the test."""
    contexts, faults = [], []

    async def open_page(address=desk.link, **options):
        contexts.append(await browser.new_context(**options))
        page = await contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(desk.url) or faults.append(request.url))
        await page.goto(address)
        return page

    yield open_page
    for context in contexts:
        await context.close()
    assert faults == []


async def new_chat(page):
    await page.get_by_role("button", name="New chat").click()
    await expect(page.get_by_label("Message")).to_be_focused()
    return page


async def say(page, text):
    await settled(page)
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")
    await settled(page)


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).last.click()
    await settled(page)


async def settled(page):
    await expect(page.locator("#pending")).to_be_empty()


def receipt(page, text):
    return page.locator(".receipt", has_text=text)


async def test_by_keyboard_a_card_is_confirmed_and_after_a_reload_its_receipt_leads_to_the_click(open_page):
    page = await new_chat(await open_page())
    assert "token" not in page.url
    await say(page, "refund 30")
    for _ in range(2):
        await page.keyboard.press("Shift+Tab")
    await expect(page.get_by_role("button", name="Confirm")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(receipt(page, "The bank paid")).to_be_visible()
    await expect(page.locator(".card .badge")).to_have_text("resolved")
    await expect(page.get_by_label("Message")).to_be_focused()

    before = await page.locator("#turns").inner_html()
    await page.reload()
    await expect(receipt(page, "The bank paid")).to_be_visible()
    assert await page.locator("#turns").inner_html() == before

    await receipt(page, "Asked the bank").get_by_role("link").press("Enter")
    chosen = page.locator("#panel .chosen")
    await expect(chosen).to_be_focused()
    for told in ("100 → 70", "changed", "order.refund", "clicked by me"):
        await expect(chosen).to_contain_text(told)
    await chosen.get_by_role("link", name="Explain the turn").press("Enter")
    await expect(page.locator("#panel")).to_contain_text("Asked the bank for 30")
    await page.keyboard.press("Escape")
    await expect(page.get_by_label("Message")).to_be_focused()


async def test_markup_in_a_message_a_receipt_a_card_and_the_audit_stays_text(open_page):
    page = await new_chat(await open_page())
    await say(page, f"note {MARKUP}")
    await say(page, f"rename to {MARKUP}")
    await press(page, "Confirm")
    await say(page, "refund 1")
    await expect(page.locator(".said").first).to_have_text(f"note {MARKUP}")
    await expect(page.locator(".card.open")).to_contain_text("<script>")
    await receipt(page, f"Noted: {MARKUP}").get_by_role("link").click()
    await expect(page.locator("#panel .chosen")).to_contain_text(MARKUP)
    assert await page.locator("main script, main img").count() == 0
    assert await page.evaluate("window.ran") is None


async def test_steps_show_while_a_turn_runs_and_a_lost_reply_is_resent_under_its_key(open_page):
    page = await new_chat(await open_page())
    await page.get_by_label("Message").fill("wait for steps")
    await page.keyboard.press("Enter")
    await expect(page.locator("#pending .steps")).to_contain_text("Reading")
    await settled(page)

    async def lose_the_reply(route):
        await route.fetch()
        await route.abort()

    await page.route("**/turns", lose_the_reply, times=1)
    await page.get_by_label("Message").fill("note once")
    await page.keyboard.press("Enter")
    await press(page, "Try again")
    await expect(page.locator(".said")).to_have_text(["wait for steps", "note once"])


async def test_cards_take_choices_and_a_proof_on_a_phone_whose_locale_the_server_does_not_know(open_page):
    page = await new_chat(await open_page(viewport={"width": 360, "height": 700}, locale="it-JP"))
    await say(page, "add extras")
    await page.get_by_label("Shade").check()
    await page.locator(".card.open button.primary").click()
    await expect(receipt(page, "Added shade")).to_be_visible()
    await say(page, "insure it")
    await page.get_by_label("Verification code").fill(CODE)
    await press(page, "Confirm")
    await expect(receipt(page, "Insured")).to_be_visible()
    await say(page, f"note {'w' * 300}")
    overflow = (
        "[...document.querySelectorAll('html, #scroller, #panel')].map(n => n.scrollWidth - n.clientWidth)"
    )
    assert await page.evaluate(overflow) == [0, 0, 0]
    await receipt(page, "Noted").get_by_role("link").click()
    await expect(page.locator("#panel .chosen")).to_be_in_viewport()
    assert await page.evaluate(overflow) == [0, 0, 0]


async def test_an_operator_signs_in_approves_a_review_and_settles_an_unknown_outcome(open_page, desk):
    user = await new_chat(await open_page())
    await say(user, "refund 13")
    await press(user, "Confirm")
    await expect(user.locator(".divider")).to_have_text("Update")
    await say(user, "double it")

    operator = await open_page(f"{desk.url}/")
    await operator.get_by_label("Token").fill("not a token")
    await operator.keyboard.press("Enter")
    await expect(operator.get_by_role("alert")).to_contain_text("not valid")
    await operator.get_by_label("Token").fill(
        local_tokens(desk.folder).issue("local", "olga", roles=["operator"])
    )
    await operator.keyboard.press("Enter")
    await operator.get_by_role("link", name="Operator").click()
    await press(operator, "Approve")
    await expect(receipt(user, "Doubled")).to_be_visible()
    await press(operator, "It went through")
    await expect(operator.locator("#panel .badge")).to_have_text("completed")
