//! Async work on a thread of its own, independent of the caller's runtime.

use std::thread::JoinHandle;

use tokio::sync::oneshot;

use crate::error::{During, Error};

/// A running task. Dropping this ends it, with all that it spawned and every socket that they hold.
pub struct Background {
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    /// Runs `task` on a new thread with its own runtime.
    pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> Result<Self, Error> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().during("start a runtime")?;
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("sandbox".into()).spawn(move || {
            runtime.spawn(task);
            let _ = runtime.block_on(stopped);
        });
        Ok(Self { stop: Some(stop), thread: Some(thread.during("start a thread")?) })
    }

    /// Runs `task` to its end. Unlike `block_on`, this may be called from async code.
    pub fn finish<T: Send + 'static>(
        task: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let (send, receive) = std::sync::mpsc::channel();
        let _running = Self::spawn(async move {
            let _ = send.send(task.await);
        })?;
        receive.recv().during("finish a background task")?
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        drop(self.stop.take());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
