"""Headless Chromium on one perch's dashboard."""

import json
import os
import shutil

from harness import DEADLINE, wait_until
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--window-size=1300,900",
]


def start_chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
    driver.set_script_timeout(DEADLINE)
    return driver


class Browser:
    def __init__(self, driver, perch):
        self.driver = driver
        self.perch = perch
        self.site = None
        # Chromium logs every failed request. A test that causes one names its status or error here.
        self.expected_failures = []
        self.urls = []

    def link(self, env=None):
        link = self.perch.ok("dashboard", "--print", env=env).decode().strip()
        self.site = link.partition("#")[0]
        return link

    def open(self, route=""):
        """Signs in first, if it has not."""
        if not self.site:
            self.driver.get(self.link())
            self.sees("Overview", "h1")
        self.driver.get(f"{self.site}#/{route}")

    def js(self, code, *arguments):
        return self.driver.execute_script(code, *arguments)

    def texts(self, selector):
        code = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.js(code, selector)

    def sees(self, text, selector="main"):
        """Waits for an element that has `text`, and returns all of its text."""

        def having():
            return next((found for found in self.texts(selector) if text in found), None)

        return wait_until(having, f"{text!r} in {selector}")

    def click(self, text, selector="main a, main button"):
        def clicked():
            found = [text in other for other in self.texts(selector)]
            elements = self.driver.find_elements(By.CSS_SELECTOR, selector)
            if True not in found or len(found) != len(elements):
                return False
            try:
                element = elements[found.index(True)]
                self.js("arguments[0].scrollIntoView({block: 'center'})", element)
                element.click()
            except StaleElementReferenceException:
                return False
            return True

        wait_until(clicked, f"a click on {text!r}")

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def rows(self):
        """The ids of the listed sessions."""
        return self.js("return [...document.querySelectorAll('tbody tr')].map(r => r.dataset.key)")

    def lists(self, *ids):
        wait_until(lambda: self.rows() == list(ids), f"a list of {ids}")

    def requests(self):
        """The address of every request so far."""
        for entry in self.driver.get_log("performance"):
            message = json.loads(entry["message"])["message"]
            if message["method"] == "Network.requestWillBeSent":
                self.urls.append(message["params"]["request"]["url"])
        return self.urls

    def leave(self):
        """Returns the console's messages, policy reports included, and requests to other sites."""
        self.driver.get("about:blank")
        messages = [
            entry["message"]
            for entry in self.driver.get_log("browser")
            if entry["source"] != "network"
            or not any(text in entry["message"] for text in self.expected_failures)
        ]
        return messages, [url for url in self.requests() if not url.startswith(self.site)]
