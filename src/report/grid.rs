//! Aligned tables and numbers for a terminal.

/// Rows of cells under their headings. Columns are aligned to the right, but for the last `words`.
pub struct Grid {
    rows: Vec<Vec<String>>,
    words: usize,
}

impl Grid {
    pub fn new(headings: impl IntoIterator<Item = impl Into<String>>, words: usize) -> Self {
        Grid { rows: vec![headings.into_iter().map(Into::into).collect()], words }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().map(|cell| printable(&cell)).collect());
    }

    pub fn render(&self) -> String {
        let columns = self.rows[0].len();
        let width = |column: usize| self.rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max();
        let widths: Vec<usize> = (0..columns).map(|column| width(column).unwrap_or(0)).collect();
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
                let gap = " ".repeat(width - cell.chars().count());
                if column + self.words >= columns { format!("{cell}{gap}") } else { format!("{gap}{cell}") }
            });
            cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
        };
        self.rows.iter().map(line).collect()
    }
}

/// `text` with the control characters escaped that a name could use to drive the terminal.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() && letter != '\n' { out.extend(letter.escape_default()) } else { out.push(letter) }
    }
    out
}

/// About three significant digits, and all those before the point.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        size if size.is_infinite() => return "infinite".into(),
        size if size >= 1e12 || size > 0.0 && size < 1e-3 => return format!("{value:.2e}"),
        size if size >= 100.0 || size == 0.0 => return format!("{:.0}", value + 0.0),
        size => (2.0 - size.log10().floor()) as usize,
    };
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

pub fn signed(value: f64) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, number(value))
}

/// The change from `old` to `new` in percent; there is none from zero.
pub fn percent_change(old: f64, new: f64) -> Option<f64> {
    if old == new { Some(0.0) } else { (old != 0.0).then(|| 100.0 * (new - old) / old) }
}

pub fn percent(change: Option<f64>) -> String {
    change.map_or("from 0".into(), |change| if change == 0.0 { "0%".into() } else { format!("{change:+.2}%") })
}

/// `count` with `noun`, which takes a plain s.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first `most` of `items`, and how many more there are.
pub fn listed(items: impl ExactSizeIterator<Item = String>, most: usize, separator: &str) -> String {
    let rest = items.len().saturating_sub(most);
    let shown = items.take(most).collect::<Vec<_>>().join(separator);
    if rest > 0 { format!("{shown} and {rest} more") } else { shown }
}

/// Lines of text, each under a label or continuing the one before.
pub type Paragraph = Vec<(&'static str, String)>;

pub fn render(out: &mut String, heading: &str, lines: Paragraph) {
    *out += &format!("{heading}\n");
    for (label, text) in lines {
        *out += &format!("  {label:10}{text}\n");
    }
}

pub fn add_lines(lines: &mut Paragraph, label: &'static str, texts: impl IntoIterator<Item = String>) {
    lines.extend([label].into_iter().chain(std::iter::repeat("")).zip(texts));
}

#[test]
fn numbers_keep_three_digits() {
    let shown = [0.0, 0.00012, 0.01234, 1.5, 10.0, 99.96, 12345.6, -2.346, 3e15].map(number);
    assert_eq!(shown, ["0", "1.20e-4", "0.0123", "1.5", "10", "100", "12346", "-2.35", "3.00e15"]);
}
