import re
import signal

from playwright.async_api import expect

from monitor import plant
from tests.support.daemon import kafka_section, plant_messages, until, write_config
from tests.support.needs import free_port
from tests.support.operators import eventually, get
from tests.support.pages import browse, refreshed, traces

PAST_FAULT = plant.FIRST_FAULT + plant.FAULT_LENGTH + 200


async def test_any_instance_shows_the_whole_fleet_through_a_move_and_an_outage(broker, tmp_path, running):
    kafka, messages = await kafka_section(broker, 2), plant_messages(2, PAST_FAULT)
    for partition in (0, 1):
        await broker.produce(kafka["topics"][0], messages[partition::2], partition)
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(3)]
    configs = [write_config(tmp_path, kafka=kafka, http={"listen": address}) for address in addresses]
    problems = []

    async def evidence(address):
        answer = await get(f"http://{address}/live/stream", name="column-1", tag="top_temp_c")
        problems.append(answer["problem"])
        assert answer["view"] or answer["problem"], "the stream must never seem to be gone"
        view = answer["view"] or {"alerts": []}
        return view["alerts"] and (view["alerts"], view["trace"]["records"]["tags"][0]["actual"][-400:])

    async def shows(address, wanted):
        return await evidence(address) == wanted

    async with running(configs[0]) as first:
        await until(lambda: first.totals.records == len(messages))
        before = await evidence(addresses[0])
        assert before[0][0]["ending"]
    async with running(configs[1]) as second:
        await eventually(lambda: shows(addresses[1], before))
        async with running(configs[2]) as third, browse(f"http://{addresses[2]}/") as page:
            await until(lambda: len(second.fleets()) == len(third.fleets()) == 1)
            for address in addresses[1:]:
                await eventually(lambda address=address: shows(address, before))
            await expect(page.locator("#streams td.name")).to_have_text(["column-1", "column-2"])
            await page.get_by_role("link", name=second.fleets()[0].names()[0]).click()
            await expect(page.locator("#state")).to_have_text("Normal")

            broker.process.send_signal(signal.SIGSTOP)
            try:
                await expect(page.locator("#problem")).to_contain_text(
                    re.compile("Kafka|No working instance")
                )
                await expect(page.locator("#state")).to_have_text("Unknown")
            finally:
                broker.process.send_signal(signal.SIGCONT)
            await expect(page.locator("#connection")).to_contain_text("Live")

            second.stopping.set()
            while len(third.fleets()) < 2 or third.why_unready():
                await evidence(addresses[2])
            assert any(problems)
            await eventually(lambda: shows(addresses[2], before))
            await page.goto(f"http://{addresses[2]}/#stream=column-1&alert={before[0][0]['id']}")
            await refreshed(page)
            await expect(page.locator(".ending")).to_have_text(before[0][0]["ending"])
            assert "Actual" in await traces(page, ".actual-chart")
    assert not (tmp_path / "state").exists()
