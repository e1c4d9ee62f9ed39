import shutil
import socket
import subprocess
import sys

import pytest
from helpers import ROOT, median_f0, semitones
from playwright.sync_api import expect, sync_playwright
from praatio import textgrid

from rhythmsplit.audio.reader import load_audio

BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)


@pytest.fixture
def address(run, tmp_path, monkeypatch):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "cache"))
    arguments = [
        sys.executable,
        "main.py",
        "serve",
        "--model",
        run,
        f"--port={port}",
        "--max-upload-mb=1",
    ]
    with subprocess.Popen(arguments, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert f"http://127.0.0.1:{port}" in server.stdout.readline()
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.mark.skipif(not BROWSER, reason="no Chromium on PATH")
def test_the_page_converts_an_upload(address, unseen, tmp_path):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page()
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        elsewhere = []
        page.route(
            lambda url: not url.startswith(address),
            lambda route: (elsewhere.append(route.request.url), route.abort()),
        )
        page.goto(address)
        convert = page.get_by_role("button", name="Convert", exact=True)
        convert.click()
        expect(page.get_by_text("There is no recording yet")).to_be_visible()
        page.locator("#source input[type=file]").set_input_files(unseen / "low/100.wav")
        expect(
            page.locator("#source").get_by_role("button", name="Play", exact=True)
        ).to_be_visible()
        convert.click()
        expect(page.locator("#picture img")).to_be_visible()
        for suffix in ("wav", "TextGrid"):
            link = page.locator(f"#downloads a[download$='{suffix}']").get_attribute("href")
            (tmp_path / f"a.{suffix}").write_bytes(page.request.get(link).body())
        large = {"files": {"name": "a.wav", "mimeType": "audio/wav", "buffer": bytes(2 << 20)}}
        assert page.request.post(f"{address}/gradio_api/upload", multipart=large).status == 413
    wave = load_audio(tmp_path / "a.wav")
    assert abs(semitones(median_f0(wave), 230)) < 2 and elsewhere == []
    assert textgrid.openTextgrid(tmp_path / "a.TextGrid", False).maxTimestamp == pytest.approx(
        len(wave) / 16e3
    )
