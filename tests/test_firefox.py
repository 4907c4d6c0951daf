"""A short working day in Firefox. Playwright cannot drive a stock one, so this uses Selenium."""

import os
import shutil

import pytest
from notebook_server import WAIT_MS

import lab
from lab.gpu.fetch import Tool, fetch

GECKODRIVER = Tool("geckodriver", "geckodriver", ("geckodriver",), "put it on PATH")


@pytest.fixture
def firefox(monkeypatch):
    from selenium import webdriver

    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("there is no Firefox on PATH")
    try:
        driver = shutil.which("geckodriver") or os.fspath(fetch(GECKODRIVER) / "bin" / "geckodriver")
    except lab.SetupError as error:
        pytest.skip(str(error))
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    options.set_preference("network.proxy.type", 0)
    options.set_preference("network.dns.forceResolve", "127.0.0.1")  # so that nothing leaves this machine
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.set_window_size(1280, 800)
        browser.implicitly_wait(WAIT_MS / 1000)
        yield browser


def test_a_run_an_edit_a_reload_and_a_restart(server, firefox):
    from selenium.webdriver import ActionChains, Keys
    from selenium.webdriver.support.select import Select

    def find(selector, index=0):
        element = firefox.find_elements("css selector", selector)[index]
        firefox.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def with_text(text, tag="*"):
        return firefox.find_element("xpath", f'//{tag}[text()[contains(., "{text}")]]')

    def with_control(key):
        ActionChains(firefox).key_down(Keys.CONTROL).send_keys(key).key_up(Keys.CONTROL).perform()

    def run_cell(index):
        find(".jp-CodeCell .jp-InputArea-editor .cm-content", index).click()
        with_control(Keys.ENTER)

    name = server.notebook("firefox", "import lab\nlab.Panel('types')", "lab.Panel('workbench')")
    firefox.get(server.address.replace("01-device", name) + "&reset")
    with_text("| Idle")
    run_cell(0)
    for index, text in enumerate(["f16", "32", "256", "1"]):
        find(".lab-panel input[type=text]", index).click()
        with_control("a")
        ActionChains(firefox).send_keys(text, Keys.ENTER).perform()
    find(".lab-buttons button").click()
    with_text("Done: 1 point")

    run_cell(1)
    find(".lab-editor .cm-line").click()
    with_control(Keys.HOME)
    ActionChains(firefox).send_keys("// dd", Keys.ENTER).perform()
    with_control(Keys.END)
    ActionChains(firefox).send_keys("undone").perform()
    with_control("z")
    with_control("s")
    with_text("Saved my-q4_K.glsl")
    assert (server.folder / "firefox" / "my-q4_K.glsl").read_text() == "// dd\n" + lab.Workbench("q4_K").original
    with_text("Saving completed")

    firefox.refresh()
    with_text("// dd")
    Select(find(".lab-panel select", 1)).select_by_visible_text("GB/s")
    firefox.find_element("css selector", ".ytitle[data-unformatted='GB/s']")

    find('[data-command="notebook:restart-kernel"]').click()
    find(".jp-Dialog .jp-mod-accept").click()
    with_text("This panel is stale")
    assert find(".lab-view img").size["width"] > 500
