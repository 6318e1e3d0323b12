//! The models, and fetching them from the Hugging Face hub.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};

use crate::Failure;

/// One of the three models.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// Behind `text_similarity`; 90 MB.
    Embedding,
    /// Behind `nli_scores`; 330 MB.
    Inference,
    /// Behind `text_entities`; 430 MB.
    Entities,
}

impl Model {
    /// Its name on the hub.
    pub fn repository(self) -> &'static str {
        match self {
            Self::Embedding => "sentence-transformers/all-MiniLM-L6-v2",
            Self::Inference => "cross-encoder/nli-MiniLM2-L6-H768",
            Self::Entities => "dslim/bert-base-NER",
        }
    }

    /// Its own folder inside a folder of models.
    pub fn folder(self, models: &Path) -> PathBuf {
        models.join(self.repository().rsplit('/').next().unwrap_or_default())
    }

    /// The weights come last, so a folder that has them is whole.
    fn files(self) -> [&'static str; 3] {
        [
            "config.json",
            if self == Self::Entities { "vocab.txt" } else { "tokenizer.json" },
            "model.safetensors",
        ]
    }
}

/// `TERSEC_MODELS`, or else `tersec/models` in the user's cache.
pub fn default_folder() -> Option<PathBuf> {
    std::env::var_os("TERSEC_MODELS")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("tersec").join("models")))
}

/// Fetches the files of `model` that `models` lacks. `progress` gets the bytes of a file so far, and in all.
pub fn pull(model: Model, models: &Path, mut progress: impl FnMut(u64, Option<u64>)) -> Result<(), Failure> {
    let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let agent = ureq::Agent::config_builder()
        .tls_config(tls)
        .timeout_connect(Some(Duration::from_secs(30)))
        .build()
        .new_agent();
    let folder = model.folder(models);
    std::fs::create_dir_all(&folder)
        .map_err(|cause| format!("cannot create {}: {cause}", folder.display()))?;
    for name in model.files().into_iter().filter(|name| !folder.join(name).exists()) {
        let url = format!("{hub}/{}/resolve/main/{name}", model.repository());
        let body =
            agent.get(&url).call().map_err(|cause| format!("cannot fetch {url}: {cause}"))?.into_body();
        let size = body.content_length();
        let mut reader = body.into_reader();
        // The file gets its name only when it is whole.
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        let mut done = 0;
        while let copied @ 1.. = std::io::copy(&mut reader.by_ref().take(1 << 20), &mut file)? {
            done += copied;
            progress(done, size);
        }
        file.flush()?;
        file.persist(folder.join(name))?;
    }
    Ok(())
}
