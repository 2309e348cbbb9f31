//! Moving archives between a sandbox and the blob store, a chunk at a time. The server never opens one.

use futures::{StreamExt, stream};
use trama_channels::project::Layer;
use trama_sandbox::{CHUNK, Change, Ending, MAX_LISTED_CHANGES, Scope, Task};
use trama_shared::{
    Context, Error, Kind, Result,
    ids::{self, RoomId},
    input::clip,
};

use crate::{
    engine::Run,
    sandbox::{Sandbox, problem},
};

const READ_AHEAD: usize = 4;
pub const MAX_PATH: usize = 500;

pub struct LayerStore<'a> {
    pub ctx: &'a Context,
    pub run: &'a Run,
    pub room: RoomId,
}

impl LayerStore<'_> {
    pub async fn restore(&self, sandbox: &mut Sandbox, layers: &[Layer]) -> Result<()> {
        let names = layers.iter().flat_map(|layer| (0..layer.chunks).map(|number| layer.chunk_name(self.room, number)));
        let reads =
            Vec::from_iter(names.map(|name| async move { self.ctx.store.file(self.run.workspace, &name).await }));
        let mut chunks = stream::iter(reads).buffered(READ_AHEAD);
        for layer in layers {
            sandbox.start(Task::Unpack).await?;
            let mut own = chunks.by_ref().take(layer.chunks as usize);
            while let Some(chunk) = own.next().await {
                let missing = |error: Error| {
                    if error.kind == Kind::Contended { Error::conflict("a part is missing") } else { error }
                };
                sandbox.feed(&chunk.map_err(missing)?).await?;
            }
            sandbox.succeed(0).await?;
        }
        Ok(())
    }

    /// With the first of the sources that it changes. There is none if nothing has changed.
    pub async fn store(&self, sandbox: &mut Sandbox, scope: Scope) -> Result<Option<(Layer, Vec<(String, Change)>)>> {
        let max_bytes = self.ctx.settings.sandbox.disk_bytes;
        let (mut layer, mut pending) = (Layer { run: self.run.id, id: ids::random(), chunks: 0, bytes: 0 }, Vec::new());
        sandbox.start(Task::Pack { scope, max_bytes }).await?;
        while layer.bytes <= 2 * max_bytes {
            let reply = sandbox.drain().await?;
            pending.extend_from_slice(&reply.output);
            let sources = match reply.ending {
                Some(Ending::Done(sources)) => Some(sources),
                Some(other) => return Err(Error::conflict(problem(&other, sandbox.limits))),
                None => None,
            };
            if pending.len() >= CHUNK / 2 || (sources.is_some() && !pending.is_empty()) {
                let name = layer.chunk_name(self.room, layer.chunks);
                (layer.chunks, layer.bytes) = (layer.chunks + 1, layer.bytes + pending.len() as u64);
                self.ctx.store.put_file(self.run.workspace, &name, std::mem::take(&mut pending)).await?;
            }
            if let Some(sources) = sources {
                let sources =
                    sources.into_iter().take(MAX_LISTED_CHANGES).map(|(path, change)| (clip(&path, MAX_PATH), change));
                return Ok((layer.chunks > 0).then(|| (layer, sources.collect())));
            }
        }
        Err(Error::conflict("the files are too large"))
    }
}
