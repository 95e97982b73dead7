//! The report as one page. What comes from a build is only ever data in it, which its script sets
//! as text.

use super::causes::generalised;
use super::{Placed, Report};
use foldhash::HashMap;
use serde::Serialize;
use std::io::{self, Write};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: [&str; 2] = [include_str!("timeline.js"), include_str!("page.js")];

/// Interns strings, since actions share most of theirs.
#[derive(Default)]
struct Texts {
    all: Vec<String>,
    places: HashMap<String, usize>,
}

impl Texts {
    fn place(&mut self, text: &str) -> usize {
        if let Some(&place) = self.places.get(text) {
            return place;
        }
        self.places.insert(text.to_owned(), self.all.len());
        self.all.push(text.to_owned());
        self.all.len() - 1
    }
}

impl Report {
    pub fn write_page(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut texts = Texts::default();
        let rows: Vec<_> = self.actions.iter().map(|action| row(action, &mut texts)).collect();
        let data = serde_json::to_string(&(&self.summary, &texts.all, rows))?;
        // Without this character, nothing in the data can end its element or start a comment.
        let data = data.replace('<', "\\u003c");
        write!(
            out,
            "{PAGE}<style>\n{STYLE}</style>\n<script type=\"application/json\" id=\"data\">{data}</script>\n<script>\n{}</script>\n",
            SCRIPT.concat()
        )
    }
}

/// In the order in which `page.js` reads them.
fn row(Placed { action, lane }: &Placed, texts: &mut Texts) -> impl Serialize + use<> {
    let mut reasons = |all: &[String]| -> Vec<_> {
        all.iter().map(|reason| texts.place(&generalised(reason, &action.output))).collect()
    };
    let (reasons, misses) = (reasons(&action.reasons), reasons(&action.misses));
    let imports: Vec<_> = action.imports.iter().map(|name| texts.place(name)).collect();
    let names = [action.title(), &action.kind, &action.result].map(|text| texts.place(text));
    let others = [&action.parent, &action.module, &action.uncacheable, &action.printed]
        .map(|text| texts.place(text.as_deref().unwrap_or_default()));
    (names, others, [action.start_ms, action.ms, *lane as u64], reasons, misses, imports)
}
