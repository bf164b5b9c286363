"""Rendering, resuming and reporting a batch, with a fake image generator and real OCR."""

import csv
import json
import multiprocessing
import random
import re
import sys
import threading
import time
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

from comfyui_moss_press.layout.batch import runner
from comfyui_moss_press.layout.batch.records import RECORD_CHUNK, Record
from comfyui_moss_press.layout.batch.report import (
    create_batch_report,
    describe_private_metadata,
    draw_contact_sheets,
    format_batch_report,
    write_csv,
)
from comfyui_moss_press.layout.batch.storage import BatchStorage
from comfyui_moss_press.layout.reading.files import read_layout_file
from support.batches import FakeImageGenerator, OutputMonitor, create_workbook, make_card, make_product_rows
from support.layouts import make_object, make_text

VERSION_1_RECORD = Path(__file__).parent / "fixtures" / "record-1.json"
MISPRINTS = {"Product 2": "Prodact 2", "Product 3": "Produkt 3"}
PHOTO = make_object("", [32, 240, 240, 480], exact="image", file="{{sku}}.jpg")


def list_new_rows(tasks):
    return [task.row for task in tasks if task.is_new]


def list_statuses(tasks):
    return [task.status for task in tasks]


def test_each_image_is_saved_before_the_next_is_sampled_and_embeds_its_layout(workspace):
    file_counts = []
    workspace.run_batch(make_product_rows(3), on_done=lambda _: file_counts.append(len(workspace.read_output_files())))
    assert file_counts == [1, 2, 3]
    layout = read_layout_file(workspace.read_output_files()["00002.png"], "image").document
    assert [item.text for item in layout.items] == ["Product 2", "2.50"]


def test_a_second_execution_renders_only_missing_or_changed_images_and_backs_up_replaced_ones(workspace):
    table = make_product_rows(5)
    workspace.run_batch(table)
    before = workspace.read_output_files()
    assert list_new_rows(workspace.run_batch(table, make_card(styles={"unused": {"font": "serif"}}))) == []

    table[2][2] = "99"
    table.insert(1, ["00000", "New", "1"])
    (workspace.output / "cards/00003.png").unlink()
    (workspace.output / "cards/00004.png").write_bytes(before["00004.png"][:-200])
    assert list_new_rows(workspace.run_batch(table)) == [2, 4, 5, 6]
    assert [name for name in sorted(before) if workspace.read_output_files()[name] != before[name]] == ["00002.png"]
    assert workspace.read_output_files("moss_press_runs/cards/replaced/cards")["00002_001.png"] == before["00002.png"]
    assert len(list_new_rows(workspace.run_batch(table, settings_digest="another model"))) == 6


def test_a_photo_is_compared_by_content_and_a_damaged_one_fails_only_its_row(workspace):
    def save_photo(number, color):
        Image.new("RGB", (640, 640), color).save(workspace.input / f"0000{number}.jpg")

    for number in (1, 2, 3):
        save_photo(number, "red")
    workspace.run_batch(make_product_rows(3), make_card(PHOTO))
    save_photo(1, "red")
    save_photo(3, "blue")
    (workspace.input / "00002.jpg").write_bytes((workspace.input / "00002.jpg").read_bytes()[:900])
    tasks = workspace.run_batch(make_product_rows(3), make_card(PHOTO))
    assert (list_new_rows(tasks), list_statuses(tasks)) == ([4], ["printed", "problem", "printed"])
    assert "00002.jpg is damaged" in tasks[1].details[0]
    assert workspace.open_image("cards/00003.png").getpixel((130, 360))[2] > 240


def test_a_file_that_the_batch_did_not_create_is_never_overwritten(workspace):
    workspace.run_batch(make_product_rows(2))
    directory, edited_image = workspace.output / "cards", workspace.open_image("cards/00001.png")
    chunks = PngImagePlugin.PngInfo()
    for name, value in edited_image.text.items():
        chunks.add_text(name, value)
    edited_image.putpixel((5, 5), (1, 2, 3))
    edited_image.save(directory / "00001.png", pnginfo=chunks)
    (directory / "00002.png").rename(directory / "00003.png")
    Image.new("RGB", (8, 8)).save(directory / "00004.png")
    (directory / "00005.png").write_text("notes")
    before = workspace.read_output_files()

    def create_conflicting_file(_):
        (directory / "00006.png").write_text("saved meanwhile")

    tasks = workspace.run_batch(make_product_rows(6), seed=1, on_done=create_conflicting_file)
    assert list_new_rows(tasks) == [3]
    assert list_statuses(tasks).count("blocked") == 5
    assert (before | {"00006.png": b"saved meanwhile"}).items() < workspace.read_output_files().items()
    assert not create_batch_report(tasks, [])["passed"]


def test_a_renamed_table_resumes_its_batch_and_another_table_does_not(workspace):
    table = make_product_rows(3)
    workspace.run_batch(table)
    table[1][2] = "99"
    assert list_new_rows(workspace.run_batch(table, file="cards v2.csv")) == [2]
    before = workspace.read_output_files()
    tasks = workspace.run_batch([table[0], *([sku, "Other", "1"] for sku, _, _ in table[1:])], file="other.csv")
    assert workspace.read_output_files() == before
    assert "from another table" in tasks[1].details[0]


def test_a_symlink_cannot_escape_the_output_directory(workspace):
    (workspace.output / "cards").symlink_to(workspace.input, target_is_directory=True)
    assert "outside the output directory" in workspace.run_batch(make_product_rows(1))[0].details[0]
    assert [path.name for path in workspace.input.iterdir()] == ["cards.csv"]


def test_a_file_locked_by_another_server_is_skipped(workspace):
    with BatchStorage(workspace.output, "cards.csv").lock_file("cards/00002.png"):
        assert list_statuses(workspace.run_batch(make_product_rows(3))) == ["printed", "busy", "printed"]
    assert list_new_rows(workspace.run_batch(make_product_rows(3))) == [3]


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_process_killed_at_thirty_random_times_loses_and_duplicates_no_image(workspace):
    """The fake generator is fast, so most kills interrupt the saving of a file."""
    rng, monitor, context = (
        random.Random(9),
        OutputMonitor(workspace.output / "cards"),
        multiprocessing.get_context("fork"),
    )
    workspace.run_batch(make_product_rows(1))  # loads the tokenizer before the forks
    for _ in range(30):
        count, saved_semaphore = len(monitor.file_versions) + 30, context.Semaphore(0)
        options = {"on_done": lambda _, semaphore=saved_semaphore: semaphore.release()}
        process = context.Process(target=workspace.run_batch, args=[make_product_rows(count)], kwargs=options)
        process.start()
        assert saved_semaphore.acquire(timeout=60)
        time.sleep(rng.uniform(0, 0.02))
        process.kill()
        process.join()
        monitor.check_files()
    assert len(list_new_rows(workspace.run_batch(make_product_rows(count)))) == count - len(monitor.file_versions) > 0
    monitor.check_files()
    assert len(workspace.read_output_files()) == count


def test_with_overlap_a_row_is_saved_while_the_next_is_sampled_even_if_that_is_cancelled(workspace, monkeypatch):
    is_sampling_next, save = threading.Event(), BatchStorage.save_image

    class CancelledGenerator(FakeImageGenerator):
        def generate_image(self, arrangement, seed):
            if "dit" in self.log:
                is_sampling_next.set()
                raise KeyboardInterrupt
            return super().generate_image(arrangement, seed)

    def save_during_sampling(*arguments):
        assert is_sampling_next.wait(30)
        save(*arguments)

    workspace.overlaps_sampling = True
    monkeypatch.setattr(BatchStorage, "save_image", save_during_sampling)
    with pytest.raises(KeyboardInterrupt):
        workspace.run_batch(make_product_rows(3), generator=CancelledGenerator())
    assert workspace.read_output_files().keys() == {"00001.png"}
    assert [task.is_new for task in workspace.run_batch(make_product_rows(3))] == [False, True, True]


@pytest.mark.parametrize("overlaps_sampling", [False, True])
def test_the_encoder_runs_once_for_a_group_and_once_for_its_repairs(workspace, ocr, monkeypatch, overlaps_sampling):
    workspace.overlaps_sampling = overlaps_sampling
    monkeypatch.setattr(runner, "GROUP_SIZE", 3)
    generator, done_rows = FakeImageGenerator(misprints=MISPRINTS), []
    tasks = workspace.run_batch(
        make_product_rows(4), generator=generator, ocr=ocr, on_done=lambda task: done_rows.append(task.row)
    )
    assert generator.log == ["encoder", "dit", "dit", "dit", "encoder", "dit", "dit", "encoder", "dit"]
    assert list_statuses(tasks) == ["passed"] * 4
    assert [task.record.repainted for task in tasks] == [0, 1, 1, 0]
    assert done_rows == [2, 3, 4, 5]


def test_a_failure_is_saved_reported_first_and_retried_with_a_new_seed(workspace, ocr):
    def run_with_misprint(misprint, **options):
        generator = FakeImageGenerator(misprints={"Product 2": misprint})
        return workspace.run_batch(make_product_rows(2), generator=generator, attempts=0, **{"ocr": ocr} | options)

    assert list_statuses(run_with_misprint("Prodact 2", ocr=None)) == ["printed", "printed"]
    tasks = run_with_misprint("Prodact 2")
    assert list_statuses(tasks) == ["passed", "failed"]
    assert 'Row 3: 1. "Product 2" is wrong: it reads "Prodact 2"' in format_batch_report(tasks)
    (sheet,) = draw_contact_sheets(tasks, workspace.storage)
    (red, green, _), (second_red, second_green, _) = (sheet.getpixel((x, 285)) for x in (245, 495))
    assert red > green and second_green > second_red

    first_record, pixels = tasks[1].record, workspace.open_image("cards/00002.png").tobytes()
    worse_tasks = run_with_misprint("Bradakt 2")
    assert (list_new_rows(worse_tasks), worse_tasks[1].record.tries) == ([3], 2)
    assert workspace.open_image("cards/00002.png").tobytes() == pixels
    repaired_task = run_with_misprint("Product 2")[1]
    assert (repaired_task.status, repaired_task.record.tries) == ("passed", 3)
    assert repaired_task.record.seed != first_record.seed
    assert list_new_rows(run_with_misprint("Product 2")) == []


def test_the_csv_holds_no_formula(workspace, tmp_path):
    table = [["sku", "name", "price"], ["=1+1", "春节", "1"], ["@a;=SUM(1)", "b", "2"], ["-3", "", "3"]]
    write_csv(workspace.run_batch(table, name="{{sku}}"), tmp_path / "report.csv")
    content = (tmp_path / "report.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbf")
    lines = content.decode("utf-8-sig").splitlines()
    assert [(row["row"], row["file"]) for row in csv.DictReader(lines)] == [
        ("4", "'-3.png"),
        ("2", "'=1+1.png"),
        ("3", "'@a;'=SUM(1).png"),
    ]


def test_a_version_1_record_is_read_and_its_image_is_still_current(workspace):
    record = Record.model_validate_json(VERSION_1_RECORD.read_bytes())
    (task,) = workspace.run_batch(make_product_rows(1))
    ignored_keys = {"version", "pixels"}
    assert record.model_dump(exclude=ignored_keys) == task.record.model_dump(exclude=ignored_keys)


def convert_to_version_1(workspace, task, table_name, **overrides):
    image, chunks = workspace.open_image(task.file), PngImagePlugin.PngInfo()
    record = json.loads(VERSION_1_RECORD.read_bytes())
    record |= task.record.model_dump(include=record.keys() - {"version"})
    chunks.add_text(RECORD_CHUNK, json.dumps(record | {"file": task.file, "table": table_name} | overrides))
    image.save(workspace.output / task.file, pnginfo=chunks)


def test_version_1_files_are_replaced_only_by_their_own_table(workspace):
    for task in workspace.run_batch(create_workbook(*make_product_rows(2))):
        convert_to_version_1(workspace, task, "cards.xlsx")
    existing_tasks = workspace.run_batch(create_workbook(*make_product_rows(2)))
    assert list_new_rows(existing_tasks) == []
    assert "2, such as cards/00001.png" in describe_private_metadata(existing_tasks)[0]
    assert list_statuses(workspace.run_batch(make_product_rows(2), file="other.csv", seed=1)) == ["blocked"] * 2
    rerendered_tasks = workspace.run_batch(create_workbook(*make_product_rows(2)), seed=1)
    assert (list_new_rows(rerendered_tasks), describe_private_metadata(rerendered_tasks)) == ([2, 3], [])


def test_another_sheet_of_the_workbook_does_not_replace_files(workspace):
    workbook = create_workbook(*make_product_rows(1))
    workbook.copy_worksheet(workbook.active).title = "Autumn"
    workbook["Autumn"]["B2"] = "Other"
    workspace.run_batch(workbook, sheet_name="Sheet")
    assert list_statuses(workspace.run_batch(workbook, sheet_name="Autumn")) == ["blocked"]


def test_a_png_holds_neither_the_table_name_nor_hidden_values(workspace):
    table = [["sku", "name", "price", "cost"], ["1", "Mug", "9", "731904"]]
    layout = make_card(make_text("{{cost}}", [32, 300, 200, 360], hidden=True))
    (task,) = workspace.run_batch(table, layout, file="margins.csv", name="")
    chunks = workspace.open_image(task.file).text
    assert (task.file, set(chunks)) == ("margins/1.png", {"layout", RECORD_CHUNK})
    assert not re.search("margins|731904|cost", json.dumps(chunks))


def test_a_kept_png_with_a_workflow_is_reported(workspace):
    workspace.run_batch(make_product_rows(1), chunks={"prompt": {}})
    assert (
        describe_private_metadata(workspace.run_batch(make_product_rows(2)))[0].count("1, such as cards/00001.png") == 1
    )


def test_repair_notes_are_reported_but_not_recorded(workspace, ocr):
    def run_failing_task():
        generator = FakeImageGenerator(misprints={"Product 1": "Prodact 1"})
        return workspace.run_batch(make_product_rows(1), generator=generator, ocr=ocr, attempts=0)[0]

    task = run_failing_task()
    assert "Prodact 1" in task.record.details[0]
    convert_to_version_1(workspace, task, "cards.csv", details=["Item 1 could not be typeset. client.ttf is damaged."])
    task = run_failing_task()
    assert (task.record.tries, "client.ttf" in task.details[0]) == (2, True)
    assert not re.search("client|cards", workspace.open_image(task.file).text[RECORD_CHUNK])
