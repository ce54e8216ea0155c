// A table of classes can be sorted by any column, and searched. Without scripts it is shown whole.
const FIRST_ROWS = 12;
for (const block of document.querySelectorAll(".classes")) {
  const body = block.querySelector("tbody");
  const search = block.querySelector("input");
  const more = block.querySelector(".more");
  const rows = [...body.rows];
  const plain = (text) => text.toLowerCase().replace(/[\s_]+/g, " ").trim();
  let showsAll = false;

  const update = () => {
    const wanted = plain(search.value);
    const matches = rows.filter((row) => plain(row.cells[0].textContent).includes(wanted));
    const shown = new Set(showsAll || wanted ? matches : matches.slice(0, FIRST_ROWS));
    for (const row of rows) row.classList.toggle("folded", !shown.has(row));
    more.hidden = shown.size === matches.length;
    block.querySelector(".none").hidden = matches.length > 0;
  };

  const headings = [...block.querySelectorAll("th")];
  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.onclick = () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const text = (row) => row.cells[column].textContent;
      const number = (row) => Number(text(row).replaceAll(",", ""));
      rows.sort((a, b) => sign * (column ? number(a) - number(b) : text(a).localeCompare(text(b))));
      body.append(...rows);
      update();
    };
  });

  search.hidden = rows.length <= FIRST_ROWS;
  search.oninput = update;
  more.onclick = () => {
    showsAll = true;
    update();
  };
  update();
}
