//! Fields in Kubernetes' spelling. A name that has passed here is safe in a shell command.

use crate::Remark;
use crate::field::Field;
use windlass_services::syntax::{is_domain, is_label};

impl<'a> Field<'a> {
    pub(super) fn name(&self) -> Result<&'a str, Remark> {
        self.checked(is_domain, "a name of lower-case letters, digits, hyphens and dots")
    }

    pub(super) fn name_at(&self, key: &str) -> Result<Option<&'a str>, Remark> {
        self.given(key).map(|field| field.name()).transpose()
    }

    pub(super) fn namespace_at(&self, key: &str) -> Result<Option<&'a str>, Remark> {
        let expected = "a namespace of up to 63 lower-case letters, digits and hyphens";
        self.given(key).map(|field| field.checked(is_label, expected)).transpose()
    }

    pub(super) fn text_at(&self, key: &str) -> Result<Option<&'a str>, Remark> {
        self.given(key).map(|field| field.text()).transpose()
    }

    pub(super) fn duration_at(&self, key: &str) -> Result<Option<windlass_api::Duration>, Remark> {
        self.read(key, |it| {
            it.text()?.parse().map_err(|_| it.remark("expected a duration such as 90s or 10m"))
        })
    }

    /// The value of a key, unless it is empty: Go does not tell that from a missing one.
    pub(super) fn given(&self, key: &str) -> Option<Self> {
        self.get(key).filter(|field| field.node.text() != Some(""))
    }

    pub(super) fn switched_on(&self, key: &str) -> Result<Option<Self>, Remark> {
        Ok(if self.is_on(key)? { self.get(key) } else { None })
    }

    fn checked(&self, is_valid: fn(&str) -> bool, expected: &str) -> Result<&'a str, Remark> {
        match self.text()? {
            text if is_valid(text) => Ok(text),
            text if text.contains("${") => Err(self.remark(
                "it holds a variable\nhint: import what `kubectl get -o yaml` or `flux build kustomization` prints",
            )),
            _ => Err(self.remark(format!("expected {expected}"))),
        }
    }
}
