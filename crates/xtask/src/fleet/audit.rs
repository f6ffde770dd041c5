//! One user's requests, as the API server logged them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::time::Duration;

use serde_json::Value;
use windlass_cluster::Object;
use windlass_testkit::Sandbox;

/// A request other than for a Lease.
pub(super) struct Request {
    verb: String,
    resource: String,
    is_dry_run: bool,
}

impl Request {
    pub(super) fn is_write(&self) -> bool {
        !self.is_dry_run
            && !matches!(&*self.verb, "get" | "list" | "watch")
            && !self.resource.ends_with("reviews")
    }
}

pub(super) struct AuditLog {
    file: BufReader<File>,
    user: &'static str,
    /// The start of a line whose end is not written yet.
    line: String,
}

impl AuditLog {
    pub(super) fn from_now(sandbox: &Sandbox, user: &'static str) -> anyhow::Result<Self> {
        let mut file = BufReader::new(File::open(sandbox.audit_log())?);
        file.seek(SeekFrom::End(0))?;
        Ok(Self { file, user, line: String::new() })
    }

    /// The requests since the last call.
    pub(super) fn read(&mut self) -> anyhow::Result<Vec<Request>> {
        let mut requests = Vec::new();
        let mark = format!(r#""username":"{}""#, self.user);
        while self.file.read_line(&mut self.line)? > 0 && self.line.ends_with('\n') {
            let line = std::mem::take(&mut self.line);
            // The first line may be the end of one that was begun before.
            let event = line.contains(&mark).then(|| serde_json::from_str(&line).ok()).flatten();
            requests.extend(event.and_then(|event| self.request(&event)));
        }
        Ok(requests)
    }

    /// The same, once a second has brought no more: an Event may follow the status that ended a phase.
    pub(super) fn once_quiet(&mut self) -> anyhow::Result<Vec<Request>> {
        self.once_quiet_for(Duration::from_secs(1))
    }

    pub(super) fn once_quiet_for(&mut self, quiet: Duration) -> anyhow::Result<Vec<Request>> {
        let mut requests = self.read()?;
        loop {
            std::thread::sleep(quiet);
            match self.read()? {
                more if more.is_empty() => return Ok(requests),
                more => requests.extend(more),
            }
        }
    }

    fn request(&self, event: &Value) -> Option<Request> {
        let verb = event.text("/verb");
        let uri = event.text("/requestURI");
        // A watch is logged when it starts and when it ends.
        let stage = if verb == "watch" { "ResponseStarted" } else { "ResponseComplete" };
        let resource = match (event.text("/objectRef/resource"), event.text("/objectRef/subresource")) {
            ("", _) => "discovery".to_owned(),
            (resource, "") => resource.to_owned(),
            (resource, part) => format!("{resource}/{part}"),
        };
        (event["user"]["username"] == self.user && event["stage"] == stage && resource != "leases")
            .then(|| Request { verb: verb.to_owned(), resource, is_dry_run: uri.contains("dryRun=") })
    }
}

/// How many there are of each verb and resource, one to a line.
pub(super) fn breakdown(requests: &[Request]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for Request { verb, resource, is_dry_run } in requests {
        *counts.entry((resource, verb, if *is_dry_run { " (dry run)" } else { "" })).or_default() += 1;
    }
    let lines =
        counts.iter().map(|((resource, verb, how), count)| format!("{count:>8} {verb} {resource}{how}"));
    lines.collect::<Vec<_>>().join("\n")
}
