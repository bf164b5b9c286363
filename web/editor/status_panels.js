// The status area below the page: the message bar and the preflight results.
import { showJsonDialog } from "./dialogs.js";
import { createButton, createElement, createIconButton, createRenderer } from "./dom.js";
import { t, translateFinding } from "./i18n.js";

const MAX_VISIBLE_FINDINGS = 100;
const TOKEN_WARNING_RATIO = 0.78; // of the token limit; the meter changes color where the preflight starts to warn

const formatNumber = (number) => number.toLocaleString("en");
const formatItemName = ({ number, name }) => t("Item {number} ({name})", { number, name });

/** Shows the store's notice, or else a hint for the editor's current state. */
export class MessageBar {
  element = createElement("div.mp-message", { role: "status" });

  constructor(editor) {
    this.editor = editor;
    this.renderMessage = createRenderer(
      this.element,
      ({ text, labels, isError, isDismissible }) =>
        text && [
          createElement(`span${isError ? ".mp-problem" : ""}`, {}, text),
          labels.map((label, index) => createButton(label, () => this.#getMessage().actions[index][1]())),
          isDismissible && createIconButton("close", t("Dismiss"), () => editor.store.setState({ notice: null })),
        ],
    );
  }

  render() {
    const { text, actions = [], isError } = this.#getMessage();
    const isDismissible = Boolean(this.editor.store.notice);
    this.renderMessage({ text, labels: actions.map(([label]) => label), isError, isDismissible });
  }

  #getMessage() {
    const { store } = this.editor;
    if (store.isWired && store.document) {
      const text = store.notice?.text ?? t("This layout comes from a wire.");
      return { ...store.notice, text, actions: [[t("Edit a copy"), () => store.copyWiredLayout()]] };
    }
    if (store.notice) return store.notice;
    if (store.isWired && !store.error) return { text: t("This layout comes from a wire. Run the workflow to see it.") };
    if (store.error && !store.document) {
      const actions = [[t("Edit as JSON"), () => showJsonDialog(this.editor)]];
      return { text: t("This layout cannot be opened as it is."), actions };
    }
    return { text: getHint(store) };
  }
}

function getHint(store) {
  const { backdrop, selectedEntries } = store;
  if (store.tool !== "select") return t("Drag on the page to draw it, or press Enter.");
  if (store.selectedRowIndex !== null) return t("Paste to add a row after this one. ↑ and ↓ move it.");
  if (selectedEntries.length === 1 && selectedEntries[0].rows) {
    return t("Click a row to move it, or to paste another after it.");
  }
  if (backdrop.source === "result" && !backdrop.result) {
    return t("The next image made from this layout will appear behind it.");
  }
  if (store.isAlternateFormat) return t("Boxes move in this format only. Words and styles change in all.");
  if (store.document && !store.locations.size) {
    return t("Draw with the tools above, choose a starter, or paste rows, JSON or a PNG.");
  }
  return "";
}

/** Shows the token count, the preflight's findings, and the problems of the previewed table row. */
export class PreflightPanel {
  element = createElement("div.mp-preflight", { role: "group", "aria-label": t("Preflight") });
  #areCostsVisible = false;

  constructor(store) {
    this.store = store;
    this.renderContent = createRenderer(this.element, (data) => this.#createContent(data));
  }

  render() {
    const { view, error } = this.store;
    const problems = view?.row?.problems ?? [];
    this.renderContent({ report: view?.report, problems, error, areCostsVisible: this.#areCostsVisible });
  }

  #createContent({ report, problems, error, areCostsVisible }) {
    const createAlert = (message) => createElement("div.mp-finding.mp-error", { role: "alert" }, message);
    if (error) return createAlert(error);
    if (!report) return [];
    const { findings, costliest } = report;
    const findingCount = problems.length + findings.length;
    const omittedCount = findings.length - MAX_VISIBLE_FINDINGS;
    const formatCost = (item) => t("{item} costs {tokens} tokens", { item: formatItemName(item), tokens: item.tokens });
    return [
      this.#createTotals(report, findingCount),
      createElement(
        "div.mp-findings",
        {},
        areCostsVisible && costliest.map((item) => this.#createRow("cost", formatCost(item), [item])),
        problems.map(createAlert),
        findings.slice(0, MAX_VISIBLE_FINDINGS).map((finding) => this.#createFindingRow(finding, report)),
        omittedCount > 0 && createElement("p.mp-hint", {}, t("And {count} more.", { count: omittedCount })),
        !findingCount &&
          !areCostsVisible &&
          createElement("p.mp-hint", {}, t("Overlaps, copy that does not fit and the like are listed here.")),
      ),
    ];
  }

  #createTotals({ tokens, token_limit: limit, item_count: itemCount, size, sampled_size: sampledSize }, findingCount) {
    const toggleCosts = () => {
      this.#areCostsVisible = !this.#areCostsVisible;
      this.store.notifyChange();
    };
    const status =
      [t("Preflight clear"), t("1 finding")][findingCount] ??
      t("{count} findings", { count: formatNumber(findingCount) });
    const details = [
      itemCount === 1 ? t("1 item") : t("{count} items", { count: formatNumber(itemCount) }),
      size.join(" × "),
      `${size}` !== `${sampledSize}` && t("sampled at {size}", { size: sampledSize.join(" × ") }),
    ];
    const threshold = limit * TOKEN_WARNING_RATIO;
    return createElement(
      "div.mp-totals",
      {},
      createElement(`strong.mp-verdict${findingCount ? "" : ".mp-clean"}`, { role: "status" }, status),
      createElement("span", {}, details.filter(Boolean).join(" · ")),
      createElement(
        "button.mp-button.mp-tokens",
        {
          type: "button",
          title: t("Show the costliest items"),
          "aria-expanded": this.#areCostsVisible,
          onclick: toggleCosts,
        },
        createElement("meter", { value: tokens, max: limit, high: threshold, low: threshold, optimum: 0 }),
        t("{tokens} / {limit} tokens", { tokens: formatNumber(tokens), limit: formatNumber(limit) }),
      ),
    );
  }

  /** A translated finding has the English message, which contains more values, as its tooltip. */
  #createFindingRow(finding, { tokens, token_limit: limit }) {
    const items = finding.items.map(formatItemName).join(t(" and ")) || t("More items");
    const text = translateFinding(finding, { items, tokens: formatNumber(tokens), limit: formatNumber(limit) });
    return this.#createRow(finding.severity, text, finding.items, text === finding.message ? null : finding.message);
  }

  #createRow(kind, text, items, title) {
    const onclick = () => this.store.setSelection(items.map(({ id }) => id));
    return createElement(`button.mp-finding.mp-${kind}`, { type: "button", title, onclick }, text);
  }
}
