//! Problems as miette diagnostics, with file, line, column and a caret.

use crate::mir::Problem;
use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report, ThemeCharacters,
    ThemeStyles,
};
use std::io::IsTerminal;
use std::sync::Arc;

pub use miette::Severity;

/// More than this are counted, not shown.
const MOST_SHOWN: usize = 100;
/// A longer line is not quoted.
const LONGEST_LINE: usize = 2000;

#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

fn handler() -> GraphicalReportHandler {
    let characters = ThemeCharacters { error: "error:".into(), warning: "warning:".into(), ..ThemeCharacters::ascii() };
    let has_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let styles = if has_colour { ThemeStyles::ansi() } else { ThemeStyles::none() };
    GraphicalReportHandler::new_themed(GraphicalTheme { characters, styles })
        .with_wrap_lines(false)
        .with_context_lines(1)
}

impl Source {
    /// The line of a byte offset, counted from one.
    pub fn line_of(&self, offset: u32) -> usize {
        memchr::memchr_iter(b'\n', &self.text.as_bytes()[..offset as usize]).count() + 1
    }

    pub fn rest_of_line(&self, offset: u32) -> &str {
        self.text[offset as usize..].lines().next().unwrap_or_default()
    }

    pub fn render(&self, problems: &[Problem], severity: Severity) -> String {
        let mut out = String::new();
        let Some(code) = problems.first().map(|_| Arc::new(NamedSource::new(&self.name, self.text.clone()))) else {
            return out;
        };
        for problem in problems.iter().take(MOST_SHOWN) {
            let mut diagnostic = MietteDiagnostic {
                help: problem.help.clone(),
                ..MietteDiagnostic::new(&problem.message).with_severity(severity)
            };
            match problem.at.map(|at| (at, self.token_length(at as usize))) {
                Some((at, Some(length))) => {
                    diagnostic.labels = Some(vec![LabeledSpan::new_primary_with_span(None, (at as usize, length))])
                }
                Some((at, None)) => {
                    diagnostic.message = format!("{}:{}: {}", self.name, self.line_of(at), problem.message)
                }
                None => diagnostic.message = format!("{}: {}", self.name, problem.message),
            }
            _ = handler().render_report(&mut out, Report::new(diagnostic).with_source_code(code.clone()).as_ref());
        }
        if problems.len() > MOST_SHOWN {
            out += &format!("... and {} more\n", problems.len() - MOST_SHOWN);
        }
        out
    }

    fn token_length(&self, at: usize) -> Option<usize> {
        let (before, after) = self.text.split_at_checked(at)?;
        let line = before.rsplit('\n').next()?.len() + after.split('\n').next()?.len();
        (line <= LONGEST_LINE).then(|| after.find([' ', ',', '\n', ')']).unwrap_or(after.len()))
    }
}
