//! Gauges that are read at each scrape, so that no series outlives what it describes.

use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder};
use prometheus_client::metrics::MetricType;

use super::Labels;

type Read = dyn Fn() -> Vec<(Labels, i64)> + Send + Sync;

/// A gauge whose series come from any number of [`Sampler`]s.
#[derive(Clone, Debug, Default)]
pub struct Sampled(Arc<Mutex<Vec<Weak<Read>>>>);

/// A source of series for a [`Sampled`] gauge. They go when this is dropped.
#[must_use]
pub struct Sampler {
    _read: Arc<Read>,
}

impl Sampled {
    /// Asks `read` for series at each scrape. It must not block.
    pub fn sample(&self, read: impl Fn() -> Vec<(Labels, i64)> + Send + Sync + 'static) -> Sampler {
        let read: Arc<Read> = Arc::new(read);
        let mut sources = self.0.lock();
        sources.retain(|source| source.strong_count() > 0);
        sources.push(Arc::downgrade(&read));
        Sampler { _read: read }
    }
}

impl EncodeMetric for Sampled {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let sources: Vec<_> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        let mut series = sources.iter().flat_map(|read| read());
        series.try_for_each(|(labels, value)| encoder.encode_family(&labels)?.encode_gauge(&value))
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }
}
