//! Renders a chart's README. The text is untrusted, so its HTML is escaped and it cannot load anything.

use maud::{Markup, PreEscaped};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};

use super::is_http_url;

/// A prefix that keeps the IDs of headings from colliding with the page's own IDs.
const ANCHOR: &str = "readme-";

pub(crate) fn markdown(text: &str) -> Markup {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let events: Vec<_> = Parser::new_ext(text.trim_start_matches('\u{feff}'), options).collect();
    let mut links = Links::default();
    let sanitized = events.iter().enumerate().filter_map(|(index, event)| match event {
        Event::Start(Tag::Link { link_type: LinkType::Email, dest_url, .. }) => {
            links.open(&format!("mailto:{dest_url}"))
        }
        // An image becomes a link to itself.
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => links.open(dest_url),
        Event::End(TagEnd::Link | TagEnd::Image) => links.close(),
        Event::Html(html) | Event::InlineHtml(html) => (!is_comment(html)).then(|| Event::Text(html.clone())),
        Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::Paragraph)),
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::Paragraph)),
        Event::Start(Tag::Heading { level, .. }) => {
            let id = Some(anchor(&events[index..]).into());
            Some(Event::Start(Tag::Heading { level: below(*level), id, classes: vec![], attrs: vec![] }))
        }
        Event::End(TagEnd::Heading(level)) => Some(Event::End(TagEnd::Heading(below(*level)))),
        // A code block's language would become a class, and a table's alignment an inline style, so both are dropped.
        Event::Start(Tag::CodeBlock(_)) => Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))),
        Event::Start(Tag::Table(columns)) => {
            Some(Event::Start(Tag::Table(vec![Alignment::None; columns.len()])))
        }
        other => Some(other.clone()),
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, sanitized);
    PreEscaped(html)
}

/// Tracks nesting, because Markdown links and images may nest and HTML anchors may not.
#[derive(Default)]
struct Links {
    depth: usize,
    /// The depth of the link that was written as an anchor.
    written: Option<usize>,
}

impl Links {
    /// Starts a link. Relative URLs lead nowhere in the console and other schemes could run code, so those links keep
    /// only their text.
    fn open(&mut self, address: &str) -> Option<Event<'static>> {
        self.depth += 1;
        let address = match address.strip_prefix('#') {
            _ if self.written.is_some() => return None,
            Some(heading) => format!("#{ANCHOR}{heading}"),
            None if is_http_url(address) || address.starts_with("mailto:") => address.to_owned(),
            None => return None,
        };
        self.written = Some(self.depth);
        let link_type = LinkType::Inline;
        let dest_url = address.into();
        Some(Event::Start(Tag::Link { link_type, dest_url, title: "".into(), id: "".into() }))
    }

    fn close(&mut self) -> Option<Event<'static>> {
        let closed = self.written.take_if(|depth| *depth == self.depth);
        self.depth -= 1;
        closed.map(|_| Event::End(TagEnd::Link))
    }
}

fn is_comment(html: &str) -> bool {
    let inside = html.trim().strip_prefix("<!--").and_then(|rest| rest.strip_suffix("-->"));
    inside.is_some_and(|inside| !inside.contains("-->"))
}

/// Lowers a heading by one level, because the page has its own first-level heading.
fn below(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 1).unwrap_or(level)
}

/// Returns the ID of the heading at the start of `events`, in the form that a table of contents written for GitHub
/// expects.
fn anchor(events: &[Event<'_>]) -> String {
    let inside = events.iter().take_while(|event| !matches!(event, Event::End(TagEnd::Heading(_))));
    let text = inside.flat_map(|event| match event {
        Event::Text(text) | Event::Code(text) => text.chars(),
        _ => "".chars(),
    });
    let kept = text
        .map(|character| if character == ' ' { '-' } else { character })
        .filter(|character| character.is_alphanumeric() || "-_".contains(*character));
    ANCHOR.chars().chain(kept.flat_map(char::to_lowercase)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn html(text: &str) -> String {
        markdown(text).into_string().trim_end().to_owned()
    }

    #[test]
    fn html_stays_text_and_comments_go() {
        assert_eq!(html("<script>go()</script>"), "<p>&lt;script&gt;go()&lt;/script&gt;</p>");
        assert_eq!(html("a <b onclick=go()>b<!-- c -->"), "<p>a &lt;b onclick=go()&gt;b</p>");
    }

    #[test]
    fn only_addresses_of_the_web_of_mail_and_of_headings_are_links() {
        for address in
            ["javascript:go()", "JavaScript:go()", "data:text/html,x", "/releases", "//host", "a.md"]
        {
            assert_eq!(html(&format!("[text]({address})")), "<p>text</p>", "{address}");
        }
        assert_eq!(html("[a](https://a.test/\"b)"), r#"<p><a href="https://a.test/%22b">a</a></p>"#);
        assert_eq!(html("<ada@a.test>"), r#"<p><a href="mailto:ada@a.test">ada@a.test</a></p>"#);
    }

    #[test]
    fn an_image_is_not_loaded() {
        assert_eq!(html("![logo](https://a.test/i)"), r#"<p><a href="https://a.test/i">logo</a></p>"#);
        assert_eq!(
            html("[![CI](https://a.test/i)](https://b.test)"),
            r#"<p><a href="https://b.test">CI</a></p>"#
        );
    }

    #[test]
    fn a_table_of_contents_finds_its_headings() {
        assert_eq!(
            html("\u{feff}# Set `up`, now\r\n[go](#set-up-now)"),
            "<h2 id=\"readme-set-up-now\">Set <code>up</code>, now</h2>\n<p><a href=\"#readme-set-up-now\">go</a></p>"
        );
    }
}
