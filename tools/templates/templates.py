"""The templates. Each has notes in notes/<name>.md and a thumbnail in thumbnails.py."""

import json
from collections.abc import Callable

from comfyui_moss_press.layout.starters import starter

from ..demo import LAYOUT
from .builder import COMPACT_SIZE, FULL_HEIGHT, RESULT_SIZE, RESULT_TITLE, SAMPLING_TITLE, TemplateBuilder, load_design

REQUEST = (
    "A bilingual poster for a jazz night, with a saxophone in a spotlight\n"
    '"Blue Hour" / "蓝调时刻", "Friday 8pm" / "周五晚8点", "The Cellar" / "地窖酒吧"'
)


def build_miniature_template(builder: TemplateBuilder) -> None:
    builder.add_miniature_loader()
    builder.add_default_pipeline(builder.add_editor(json.dumps(LAYOUT)))


def build_text_to_image_template(builder: TemplateBuilder) -> None:
    builder.add_release_loaders()
    builder.add_default_pipeline(builder.add_editor(starter("poster").to_json()))


def build_request_template(builder: TemplateBuilder) -> None:
    builder.add_release_loaders()
    builder.start_group("Request · 需求")
    expander = builder.add_node("MossPressExpand", (400, FULL_HEIGHT), request=REQUEST, clip=builder.models.clip)
    builder.add_default_pipeline(builder.add_editor(expander))


def build_repair_template(builder: TemplateBuilder) -> None:
    builder.add_release_loaders()
    layout = builder.add_editor(load_design("night_market").to_json())
    builder.start_group("Sample and repair · 采样并修版")
    image = builder.add_repair(layout)
    builder.start_group("Proof · 校对")
    builder.add_node("MossPressProof", RESULT_SIZE, image=image, layout=layout[1])
    builder.add_finish(image, layout)


def build_menu_template(builder: TemplateBuilder) -> None:
    builder.add_release_loaders()
    builder.add_default_pipeline(builder.add_editor(starter("menu").to_json(), "Paste your rows here · 在此粘贴菜品"))


def build_word_change_template(builder: TemplateBuilder) -> None:
    builder.add_release_loaders()
    builder.start_group("1 Load · 载入图片")
    image = builder.add_node("LoadImage", (360, FULL_HEIGHT), image="example.png")
    layout = builder.add_editor(load_design("no_picture_yet").to_json(), "2 Change the word · 修改文字")
    builder.start_group("3 Run · 运行")
    builder.add_finish(builder.add_repair(layout, image=image), layout)


def build_edit_template(builder: TemplateBuilder) -> None:
    builder.add_release_loaders()
    builder.start_group("Image · 原图")
    image = builder.add_node("LoadImage", RESULT_SIZE, image="example.png")
    builder.start_group(SAMPLING_TITLE)
    builder.add_lora("moss_image_edit_lora_rank_64_bf16")
    conditioning = builder.add_encoder("Change only the background to deep blue. Keep everything else unchanged.")
    reference = builder.add_conditioning_node("MossPressReference", conditioning, image=image)
    builder.start_column()
    edited_image = builder.add_sampler(reference, reference[2], steps=30, cfg=4)
    builder.start_group(RESULT_TITLE)
    builder.add_node("SaveImage", RESULT_SIZE, images=edited_image, filename_prefix="moss_press")


def build_control_template(builder: TemplateBuilder) -> None:
    builder.add_release_loaders()
    layout = builder.add_editor(starter("cover").to_json())
    builder.start_group(SAMPLING_TITLE)
    builder.add_lora("moss_image_color_depth_control")
    conditioning = builder.add_encoder(layout)
    control = builder.add_conditioning_node("MossPressControl", conditioning, layout=layout[1], end_percent=0.6)
    builder.start_column()
    image = builder.add_sampler(control, layout[2], steps=25, skip_layers="24")
    builder.add_node("PreviewImage", (COMPACT_SIZE[0], 230), "Colour map · 色块图", images=control[2])
    builder.add_finish(image, layout)


def build_batch_template(builder: TemplateBuilder) -> None:
    builder.add_release_loaders()
    layout = builder.add_editor(load_design("product_card").to_json())
    builder.start_group("Print · 印制")
    inputs = builder.models._asdict() | {"layout": layout[1], "table": "example", "name": "cards/{{sku}}"}
    builder.add_node("MossPressRun", (560, FULL_HEIGHT + 300), **inputs)


def build_few_step_template(builder: TemplateBuilder) -> None:
    builder.add_release_loaders()
    layout = builder.add_editor(starter("card").to_json())
    builder.start_group(SAMPLING_TITLE)
    builder.add_lora("your_few_step_lora", is_published=False)
    conditioning = builder.add_encoder(layout)
    builder.start_column()
    builder.add_finish(builder.add_sampler(conditioning, layout[2], steps=8, cfg=1), layout)


# The keys are the file names in workflows/, by which ComfyUI's template browser and users' links find them.
TEMPLATES: dict[str, Callable[[TemplateBuilder], None]] = {
    "try_the_miniature": build_miniature_template,
    "text_to_image": build_text_to_image_template,
    "request_to_poster": build_request_template,
    "proof_and_repair": build_repair_template,
    "menu_from_rows": build_menu_template,
    "change_a_word": build_word_change_template,
    "edit": build_edit_template,
    "control": build_control_template,
    "print_run": build_batch_template,
    "few_step_lora": build_few_step_template,
}
