//! Splits a long list into pages.

use std::ops::Range;

use maud::{Markup, html};

use super::link;

pub(crate) struct Pager {
    /// The page number, counted from 1.
    page: usize,
    total: usize,
    pub(crate) shown: Range<usize>,
}

impl Pager {
    /// A number past the end selects the last page, since a live list may shrink.
    pub(crate) fn new(total: usize, size: usize, page: usize) -> Self {
        let page = page.clamp(1, total.div_ceil(size).max(1));
        Self { page, total, shown: (page - 1) * size..total.min(page * size) }
    }

    /// Renders the links to the previous and next pages, which keep `filters`. A list of one page gets none.
    pub(crate) fn links(&self, path: &str, filters: &[(&str, &str)]) -> Markup {
        let to = |page: usize| link(path, &[filters, &[("page", &*page.to_string())]].concat());
        html! {
            @if self.shown.len() < self.total {
                nav #pages.line aria-label="Pages" {
                    span.faint { (self.shown.start + 1) "–" (self.shown.end) " of " (self.total) }
                    span.line.end {
                        @if self.page > 1 { a #previous.button href=(to(self.page - 1)) { "Previous" } }
                        @if self.shown.end < self.total { a #next.button href=(to(self.page + 1)) { "Next" } }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_page_number_gives_a_page_that_exists() {
        let shown = |total, page| Pager::new(total, 10, page).shown;

        assert_eq!(
            [shown(25, 0), shown(25, 2), shown(25, usize::MAX), shown(0, 3)],
            [0..10, 10..20, 20..25, 0..0]
        );
    }
}
