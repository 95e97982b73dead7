
const byId = id => document.getElementById(id);
const [summary, texts, rows] = JSON.parse(byId("data").textContent);
const actions = rows.map(([names, others, [start, ms, lane], ...lists]) => {
  const [name, kind, result, parent, module, whyUncached, printed] = [...names, ...others].map(it => texts[it]);
  const [reasons, misses, imports] = lists.map(list => list.map(it => texts[it]));
  // A member of an archive goes by its own name.
  const label = parent && !module ? kind : (module || name).replace(/^.*[(](.+)[)]$/, "$1").split("/").pop();
  return { name, label, kind, result, parent, module, whyUncached, printed, start, ms, lane, reasons, misses, imports };
});
const at = places => places.map(place => actions[place]);
const count = number => number.toLocaleString("en");
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const some = (names, most = 3) =>
  names.slice(0, most).join(", ") + (names.length > most ? ` and ${count(names.length - most)} more` : "");

/** Strings among `children` become text, never markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(child => child !== ""));
  return made;
}

/** Shows the first few items, and more on request. A column is a title, a class, and what gives its cell. */
function table(items, columns, { first = 10, empty = "None.", choose } = {}) {
  if (!items.length) return element("p", "", empty);
  const head = element("tr", "", ...columns.map(([title, kind]) => element("th", kind, title)));
  const body = element("tbody"), more = element("button");
  const add = number => {
    for (const item of items.slice(body.rows.length, body.rows.length + number)) {
      const row = element("tr", "", ...columns.map(([, kind, cell]) => element("td", kind, ...[cell(item)].flat())));
      if (choose) {
        Object.assign(row, { className: "choice", tabIndex: 0, onclick: () => choose(item) });
        row.onkeydown = event => event.key === "Enter" && choose(item);
      }
      body.append(row);
    }
    more.hidden = body.rows.length === items.length;
    more.textContent = `Show more (${count(items.length - body.rows.length)} left)`;
  };
  more.onclick = () => add(200);
  add(first);
  return element("div", "", element("table", "", element("thead", "", head), body), more);
}

function timeColumns(items, title = "Time") {
  const longest = items.reduce((most, item) => Math.max(most, item.ms), 1);
  const bar = item => {
    const made = element("div");
    made.style.width = `${(100 * item.ms) / longest}%`;
    return made;
  };
  return [[title, "number", item => duration(item.ms)], ["", "share", bar]];
}

function actionTable(items, options) {
  const columns = [["Action", "", it => it.name], ["Kind", "word", it => it.kind], ["Result", "word", it => it.result]];
  return table(items, [...columns, ...timeColumns(items)], { choose: reveal, ...options });
}

/** Keeps one view at the end of a section, and returns what draws it again. */
function live(section, view) {
  let shown = section.appendChild(view());
  return () => shown.replaceWith((shown = view()));
}

const COLOURS = {
  kind: new Map(Object.entries({
    compile: "#4579b8", archive: "#8a6d3b", link: "#b8621b", "lto-codegen": "#8059b3", "other ThinLTO": "#2a8591", other: "#6f7a85",
  })),
  result: new Map(Object.entries({
    ran: "#4579b8", restored: "#2e8b57", remote: "#8059b3", "remote-restored": "#2a8591", failed: "#c8372d", interrupted: "#b8621b",
  })),
};
let colouring = "kind";

function category({ kind, result }) {
  if (colouring === "result" || result === "failed") return result;
  if (COLOURS.kind.has(kind)) return kind;
  return kind === "lto-link" ? "link" : kind.startsWith("lto-") ? "other ThinLTO" : "other";
}
const colourOf = word => COLOURS[colouring].get(word) ?? COLOURS.result.get(word) ?? "#6f7a85";

function hover(action, event) {
  const tip = byId("tip");
  tip.hidden = !action;
  if (!action) return;
  tip.textContent = `${action.name}\n${action.kind}, ${action.result}, ${duration(action.ms)}`;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${event.clientY + 16}px`;
}

function explanation(action) {
  const list = (title, items) =>
    items.length ? [element("p", "", title), element("ul", "", ...items.slice(0, 200).map(it => element("li", "", it)))] : [];
  const of = action.parent ? `, for ${action.parent}` : "";
  return [
    element("h3", "", action.name),
    element("p", "", `${action.kind}, ${action.result}, ${duration(action.ms)} from ${duration(action.start)}${of}`),
    ...list("It was out of date, because:", action.reasons),
    ...list("It imports something else from:", action.imports),
    ...list("It missed the cache, because:", action.misses),
    ...list("It is not cached, because:", action.whyUncached ? [action.whyUncached] : []),
    action.printed && element("pre", "", action.printed),
  ];
}

function choose(action) {
  byId("chosen").hidden = !action;
  byId("chosen").replaceChildren(...(action ? explanation(action) : []));
  timeline.chosen = action;
  timeline.draw();
}

function reveal(action) {
  const margin = Math.max(action.ms * 5, 50);
  timeline.show(action.start - margin, action.start + action.ms + margin);
  choose(action);
  byId("timeline").scrollIntoView();
}

const timeline = new Timeline(document.querySelector("canvas"), actions, at(summary.critical_path), summary.wall_ms, {
  colour: action => colourOf(category(action)), hover, choose,
});
const hits = (summary.results.restored ?? 0) + (summary.results["remote-restored"] ?? 0);
const missed = new Set(summary.misses.flatMap(cause => cause.actions)).size;

function showHeader() {
  document.title = `hone report: ${summary.directory}`;
  const status = summary.status === "unfinished" ? "was killed, or is still running" : summary.status;
  Object.assign(byId("status"), { className: summary.status, textContent: status.replace(/^inter/, "was inter") });
  const jobs = summary.jobs ? `up to ${summary.jobs} at once` : "no limit on jobs";
  byId("subject").textContent = `${summary.directory} · ${new Date(summary.time * 1000).toLocaleString()} · ${jobs}`;
  const figures = [
    ["Time", duration(summary.wall_ms)],
    ["Critical path", duration(summary.critical_path_ms)],
    ["Work", duration(summary.work_ms)],
    ["Jobs, on average", (summary.work_ms / Math.max(summary.wall_ms, 1)).toFixed(1)],
    ["Actions", count(actions.length)],
    ["Cache hits", `${count(hits)} of ${count(hits + missed)}`],
  ];
  byId("figures").append(...figures.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value))));
  const failures = actions.filter(it => it.result === "failed" && !it.parent).slice(0, 3);
  byId("notes").append(
    ...summary.notes.slice(0, 10).map(note => element("p", "", note)),
    ...failures.flatMap(it => [element("h3", "failed", `${it.name} failed`), element("pre", "", it.printed)]),
  );
}

function showTimeline() {
  const legend = () => {
    const entry = word => {
      const swatch = element("b", "swatch");
      swatch.style.background = colourOf(word);
      return element("span", "", swatch, word);
    };
    byId("legend").replaceChildren(...[...new Set(actions.map(category))].map(entry));
  };
  legend();
  byId("colouring").onchange = event => {
    colouring = event.target.value;
    legend();
    timeline.draw();
  };
  byId("closer").onclick = () => timeline.zoom(0.5);
  byId("further").onclick = () => timeline.zoom(2);
  byId("whole").onclick = () => timeline.show(0, timeline.wall);
}

function showSlowest() {
  const slowest = [...actions].sort((a, b) => b.ms - a.ms);
  const textOf = it => (it.text ??= [it.name, it.kind, it.result, it.whyUncached, ...it.reasons, ...it.misses].join("\n").toLowerCase());
  byId("search").oninput = live(byId("slowest"), () => {
    const sought = byId("search").value.trim().toLowerCase();
    return actionTable(sought ? slowest.filter(it => textOf(it).includes(sought)) : slowest, { empty: "No action matches." });
  });
}

function showCache() {
  const meanings = new Map(Object.entries({
    ran: "Ran on this machine", restored: "A hit in this machine's store", remote: "Ran on a remote worker",
    "remote-restored": "A hit in the remote cache", failed: "Failed", interrupted: "Was running when the build stopped",
  }));
  const results = Object.entries(summary.results).map(([word, number]) => (
    { word, number, ms: sum(actions, it => (it.result === word ? it.ms : 0)) }
  ));
  const columns = [["Result", "word", it => it.word], ["", "", it => meanings.get(it.word) ?? ""], ["Actions", "number", it => count(it.number)]];
  byId("cache").append(table(results, [...columns, ...timeColumns(results)]));
  const lists = [["Why they missed the cache", summary.misses], ["Why they are never cached", summary.not_cached], ["Why they were out of date", summary.reasons]];
  for (const [title, causes] of lists.filter(([, causes]) => causes.length)) {
    const reason = it => [it.reason, element("small", "", some([...new Set(at(it.actions).map(action => action.module || action.name))], 2))];
    const columns = [["Reason", "", reason], ["Actions", "number", it => count(it.actions.length)], ...timeColumns(causes)];
    byId("cache").append(element("h3", "", title), table(causes, columns, { first: 5, choose: it => reveal(actions[it.actions[0]]) }));
  }
}

function showHeaders() {
  const all = [...summary.headers].sort((a, b) => b.ms - a.ms || b.readers - a.readers);
  if (all.some(it => it.untimed)) {
    byId("headers").append(element("p", "", "Compiles that have only ever been restored here count as the median of the others, if there are any."));
  }
  byId("header-search").oninput = byId("system").onchange = live(byId("headers"), () => {
    const sought = byId("header-search").value.trim().toLowerCase();
    const shown = all.filter(it => (!it.system || byId("system").checked) && it.path.toLowerCase().includes(sought));
    const columns = [["Header", "", it => it.path], ["Compiles", "number", it => count(it.readers)], ...timeColumns(shown, "Cost")];
    return table(shown, columns, { empty: all.length ? "No header matches." : "No action has reported a header." });
  });
}

function showPrecompiled({ headers, fallbacks }) {
  const names = places => element("small", "", some(at(places).map(it => it.name), 2));
  const time = ms => (ms === null ? "" : (ms < 0 ? "−" : "") + duration(Math.abs(ms)));
  const shared = [
    ["Headers", "", it => [it.description, names(it.users)]],
    ["Compiles", "number", it => count(it.users.length)],
    ["Made in", "number", it => time(it.ms)],
    ["Saved", "number", it => time(it.saved_ms)],
  ];
  const plain = [["Reason", "", it => [it.reason, names(it.actions)]], ["Compiles", "number", it => count(it.actions.length)], ...timeColumns(fallbacks)];
  byId("precompiled").append(
    table(headers, shared),
    element("h3", "", "Why compiles ran as they stand"),
    table(fallbacks, plain, { choose: it => reveal(actions[it.actions[0]]) }),
  );
}

function showParsing({ sources, headers, templates }) {
  const costs = (items, title, unit) =>
    table(items, [[title, "", it => [it.name, element("small", "", it.chain.join(" → "))]], [unit, "number", it => count(it.count)], ...timeColumns(items)]);
  byId("parsing").append(
    element("p", "", `In plain compiles of ${some(sources)}. Each time includes all that the header or template brings with it.`),
    costs(headers, "Header, and what includes it", "Parsed"),
    costs(templates, "Template, and what includes its header", "Instances"),
  );
}

function showLinks() {
  const detail = element("div");
  const show = link => {
    const generated = at(link.generated);
    const why = it => it.reasons.join("; ") + (it.imports.length ? `: ${some(it.imports, 5)}` : "");
    const importers = it => [count(it.importers.length), element("small", "", some(it.importers, 5))];
    detail.replaceChildren(
      element("h3", "", `Imports that caused work in ${link.output}`),
      table(link.imports, [["Imported from", "", it => it.from], ["Unchanged modules generated again", "", importers], ...timeColumns(link.imports)],
        { empty: "None: no module was generated only for the sake of what it imports." }),
      element("h3", "", `Modules generated for ${link.output}`),
      table(generated, [["Module", "", it => it.module], ["Why", "", why], ...timeColumns(generated)], { choose: reveal }),
    );
  };
  const columns = [
    ["Link", "", it => [it.output, it.imports.length ? element("small", "", `imports from ${some(it.imports.map(one => one.from))}`) : ""]],
    ["Generated", "number", it => count(it.generated.length)],
    ["Restored", "number", it => count(it.restored)],
    ["Unchanged", "number", it => count(it.unchanged)],
    ...timeColumns(summary.links),
  ];
  if (summary.links.length > 1) byId("links").append(element("p", "", "Click a link for its modules."));
  byId("links").append(table(summary.links, columns, { choose: show, empty: "This build staged no ThinLTO link." }), detail);
  if (summary.links.length) show(summary.links.find(link => link.imports.length) ?? summary.links[0]);
}

showHeader();
showTimeline();
byId("critical").append(actionTable(at(summary.critical_path), { first: 15 }));
showSlowest();
showCache();
showHeaders();
if (summary.precompiled) showPrecompiled(summary.precompiled);
else byId("precompiled").remove();
if (summary.parse_costs) showParsing(summary.parse_costs);
else byId("parsing").remove();
showLinks();
// The sections may have brought a scroll bar.
timeline.draw();
