//! The printer: what commands say to people.
//!
//! Data goes to standard output, and everything else to standard error. Colour is for a terminal without `NO_COLOR`.

mod changes;
mod live;
mod styled;
mod table;
pub(crate) mod tree;

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};

use anyhow::Context;
use jiff::Timestamp;
use windlass_client::Error;
use windlass_cluster::ApiError;

pub(crate) use self::changes::{changes, fields};
pub(crate) use self::live::Live;
use self::styled::steers;
pub(crate) use self::styled::{Styled, Tone};
pub(crate) use self::table::{plain_table, table};

/// Writes to standard output.
pub(crate) fn print(text: &Styled) -> anyhow::Result<()> {
    write_out(anstream::stdout().lock(), &[text.as_str()])
}

/// Writes text to standard output as it is, but for what would steer a terminal if it goes to one.
pub(crate) fn print_verbatim(text: &str) -> anyhow::Result<()> {
    print_pieces(&[text])
}

/// As [`print_verbatim`], for a large text that is not worth joining.
pub(crate) fn print_pieces(pieces: &[&str]) -> anyhow::Result<()> {
    let out = io::stdout().lock();
    if out.is_terminal() {
        write_out(out, &[&pieces.concat().replace(steers, "")])
    } else {
        write_out(BufWriter::with_capacity(64 << 10, out), pieces)
    }
}

fn write_out(mut out: impl Write, pieces: &[&str]) -> anyhow::Result<()> {
    match pieces.iter().try_for_each(|piece| out.write_all(piece.as_bytes())).and_then(|()| out.flush()) {
        // The reader, `head` perhaps, has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}

/// Writes to standard error. Nothing is worth failing for that.
pub(crate) fn tell(text: &Styled) {
    let _ = anstream::stderr().lock().write_all(text.as_str().as_bytes());
}

/// Writes a line to standard error.
pub(crate) fn say(message: impl Display) {
    tell(Styled::new().lines("", Tone::Plain, message));
}

/// Tells of something that did not stop the work. The message may end in a hint.
pub(crate) fn warn(message: impl Display) {
    tell(&labelled(Tone::Warning, "warning", message));
}

/// Tells why a command failed.
pub(crate) fn error(error: &anyhow::Error) {
    let mut text = format!("{error:#}");
    let usual_hint = || Error::from(error.downcast_ref::<ApiError>()?.clone()).hint;
    if let Some(hint) = usual_hint().filter(|_| !text.contains("\nhint: ")) {
        text = format!("{text}\nhint: {hint}");
    }
    tell(&labelled(Tone::Bad, "error", text));
}

/// Fails with the last of some errors, if there is one, and tells of the others.
pub(crate) fn fail_with(mut errors: Vec<Error>) -> anyhow::Result<()> {
    let last = errors.pop();
    for error in errors {
        tell(&labelled(Tone::Bad, "error", error));
    }
    last.map_or(Ok(()), |error| Err(error.into()))
}

/// `label: message`, in which a line that starts with `hint:` stands out.
pub(crate) fn labelled(tone: Tone, label: &str, message: impl Display) -> Styled {
    let mut text = Styled::new();
    let message = message.to_string();
    text.strong(tone, format_args!("{label}:")).plain(" ");
    for line in message.split('\n') {
        match line.strip_prefix("hint:") {
            Some(hint) => text.strong(Tone::Busy, "hint:").plain(hint).end(),
            None => text.plain(line).end(),
        };
    }
    text
}

/// Whether there is a person to ask.
pub(crate) fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks a question, to which only yes is yes.
pub(crate) fn confirm(question: impl Display) -> io::Result<bool> {
    tell(Styled::new().strong(Tone::Plain, question).plain(" [y/N] "));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&&*answer.trim().to_lowercase()))
}

/// Such as `5m ago`, or `in 20s`.
pub(crate) fn when(time: Timestamp) -> String {
    let ago = Timestamp::now().duration_since(time).as_secs();
    let span = match ago.unsigned_abs() {
        seconds @ 0..120 => format!("{seconds}s"),
        seconds @ 120..7200 => format!("{}m", seconds / 60),
        seconds @ 7200..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    };
    if ago < 0 { format!("in {span}") } else { format!("{span} ago") }
}

/// The first line of a text.
pub(crate) fn brief(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

/// Text as one word of a shell command.
pub(crate) fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
