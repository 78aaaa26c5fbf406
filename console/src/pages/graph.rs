//! A version's lineage, from imports to runs, as a graph of links.

use super::prelude::*;

const COLUMNS: [&str; 5] = ["Imports", "Datasets", "Version", "Releases", "Runs"];
const NODES_IN_A_COLUMN: usize = 5;
const WIDTH: usize = 184;
const HEIGHT: usize = 42;
const COLUMN_STEP: usize = 240;
const ROW_STEP: usize = 52;
const TOP: usize = 26;
const LONGEST_LABEL: usize = 27;

struct Node {
    name: String,
    detail: String,
    link: String,
    /// Places in the column before.
    parents: Vec<usize>,
}

fn places<T>(items: &[T], is_parent: impl Fn(&T) -> bool) -> Vec<usize> {
    (0..items.len().min(NODES_IN_A_COLUMN)).filter(|&place| is_parent(&items[place])).collect()
}

fn columns(VersionLineage { version, imports, service, runs }: &VersionLineage) -> [Vec<Node>; 5] {
    let (summary, datasets) = (&version.summary, &version.manifest.datasets);
    let import = |import: &Import| Node {
        name: import.name.clone(),
        detail: format!("import {} · {}", import.import, count(import.rows, "row")),
        link: format!("/console/imports/{}", import.import),
        parents: Vec::new(),
    };
    let dataset = |used: &DatasetUse| Node {
        name: used.name.clone(),
        detail: format!("{} · {}", used.role, used.digest.short()),
        link: reach_path(used.digest),
        parents: places(imports, |import| {
            import.dataset == used.digest || used.imports.contains(&import.import)
        }),
    };
    let own = Node {
        name: summary.id().to_string(),
        detail: summary.family.to_string(),
        link: version_path(summary.id()),
        parents: places(datasets, |_| true),
    };
    let release = |span: &ServiceSpan| Node {
        name: format!("{}@{}", span.channel, span.release),
        detail: span
            .replaced_by
            .map_or("in service".into(), |release| format!("until release {release}")),
        link: release_path(span.channel, span.release),
        parents: vec![0],
    };
    let run = |run: &Run| Node {
        name: format!("Run {}", run.run),
        detail: format!("as of {}", run.as_of),
        link: format!("/console/runs/{}", run.run),
        parents: places(service, |span| span.covers(run)),
    };
    [
        imports.iter().map(import).collect(),
        datasets.iter().map(dataset).collect(),
        vec![own],
        service.iter().map(release).collect(),
        runs.iter().map(run).collect(),
    ]
}

pub fn draw(lineage: &VersionLineage) -> Markup {
    let columns = columns(lineage);
    let shown = |column: usize| columns[column].len().min(NODES_IN_A_COLUMN);
    let rows = (0..COLUMNS.len()).map(shown).max().unwrap_or(1);
    let corner = |column: usize, row: usize| {
        (
            column * COLUMN_STEP + 1,
            TOP + (rows - shown(column).max(1)) * ROW_STEP / 2 + row * ROW_STEP,
        )
    };
    let (width, height) = (4 * COLUMN_STEP + WIDTH + 2, TOP + rows * ROW_STEP);
    html! {
        div.scroll { svg.graph viewBox={ "0 0 " (width) " " (height) } role="group" aria-label="Lineage" {
            @for (column, nodes) in columns.iter().enumerate() {
                text.column x=(corner(column, 0).0) y="13" {
                    (COLUMNS[column]) @if nodes.len() > shown(column) { " · " (shown(column)) " of " (whole(nodes.len())) }
                }
                @if nodes.is_empty() { text.detail x=(corner(column, 0).0) y=(corner(column, 0).1 + 25) { "none" } }
                @for (row, node) in nodes.iter().take(NODES_IN_A_COLUMN).enumerate() {
                    @let (x, y) = corner(column, row);
                    @for &parent in &node.parents {
                        @let (from, to) = (corner(column - 1, parent), y + HEIGHT / 2);
                        @let (start, middle) = (from.1 + HEIGHT / 2, x - (COLUMN_STEP - WIDTH) / 2);
                        path d=(format!("M{} {start}C{middle} {start} {middle} {to} {x} {to}", from.0 + WIDTH)) {}
                    }
                    a.own[column == 2] href=(node.link) {
                        title { (node.name) }
                        rect x=(x) y=(y) width=(WIDTH) height=(HEIGHT) rx="6" {}
                        text x=(x + 10) y=(y + 18) { (cut(&node.name, LONGEST_LABEL)) }
                        text.detail x=(x + 10) y=(y + 33) { (node.detail) }
                    }
                }
            }
        } }
    }
}
