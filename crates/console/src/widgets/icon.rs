//! Line icons on a 16 by 16 grid. They are inline SVG, so that they take the colour of the surrounding text.

use maud::{Markup, Render, html};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Icon {
    Alert,
    Box,
    Check,
    Clock,
    Cross,
    Keys,
    Lock,
    Minus,
    Moon,
    Pause,
    Ring,
    Rise,
    Search,
    Server,
    Spinner,
    Store,
    Tiles,
}

macro_rules! in_ring {
    ($path:literal) => {
        concat!("M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5", $path)
    };
}

impl Icon {
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Alert => "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
            Self::Box => "M8 1.5l5.75 3.25v6.5L8 14.5l-5.75-3.25v-6.5zM2.5 5L8 8l5.5-3M8 8v6.25",
            Self::Check => in_ring!("M5.4 8.2l1.8 1.8l3.4-3.8"),
            Self::Clock => in_ring!("M8 4.75V8l2.1 1.4"),
            Self::Cross => in_ring!("M6 6l4 4M10 6l-4 4"),
            Self::Keys => {
                "M1.5 4h13v8.5h-13zM4.25 6.75h.01M6.75 6.75h.01M9.25 6.75h.01M11.75 6.75h.01M5.5 9.75h5"
            }
            Self::Lock => "M3.25 7.25h9.5v6.5h-9.5zM5.25 7.25V5a2.75 2.75 0 0 1 5.5 0v2.25",
            Self::Minus => in_ring!("M5.5 8h5"),
            Self::Moon => "M13.75 9.5A6 6 0 1 1 6.5 2.25a5.25 5.25 0 0 0 7.25 7.25z",
            Self::Pause => in_ring!("M6.5 6v4M9.5 6v4"),
            Self::Ring => in_ring!(""),
            Self::Rise => in_ring!("M8 11V5.25M5.5 7.5L8 5l2.5 2.5"),
            Self::Search => "M7 2.25a4.75 4.75 0 1 0 0 9.5a4.75 4.75 0 1 0 0-9.5M10.5 10.5L14 14",
            Self::Server => "M2 2.5h12V7H2zM2 9h12v4.5H2zM4.5 4.75h.01M4.5 11.25h.01",
            Self::Spinner => "M8 1.75A6.25 6.25 0 1 1 1.75 8",
            Self::Store => "M2.5 4c0-3 11-3 11 0s-11 3-11 0v8c0 3 11 3 11 0V4M2.5 8c0 3 11 3 11 0",
            Self::Tiles => "M2 2h4.75v4.75H2zM9.25 2H14v4.75H9.25zM2 9.25h4.75V14H2zM9.25 9.25H14V14H9.25z",
        }
    }
}

impl Render for Icon {
    fn render(&self) -> Markup {
        html! {
            svg.icon.spins[*self == Self::Spinner] viewBox="0 0 16 16" width="16" height="16" aria-hidden="true" {
                path d=(self.path()) {}
            }
        }
    }
}
