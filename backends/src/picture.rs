//! Images as requests carry them.

use std::io::Cursor;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;
use image::{ImageFormat, ImageReader};
use serde::{Deserialize, Serialize};
use tersec_ir::{Digest, Error, ErrorKind, Picture, Result};

/// The largest image that is read.
pub const MAX_PIXELS: u64 = 200_000_000;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Where an image's pixels are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageSource {
    /// In the request.
    Inline {
        /// Such as `image/png`.
        media_type: String,
        /// The file in base64.
        data: String,
    },
    /// On the web.
    Url(String),
    /// In the provider's file store.
    File(String),
}

impl ImageSource {
    /// The image in a PNG, JPEG, GIF or WebP file.
    pub fn from_file(bytes: &[u8]) -> Result<Self> {
        let media_type = image::guess_format(bytes).map_err(corrupt)?.to_mime_type().to_owned();
        Ok(Self::Inline { media_type, data: BASE64_STANDARD.encode(bytes) })
    }

    /// One black pixel.
    pub(crate) fn blank() -> Self {
        let data =
            "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
        Self::Inline { media_type: "image/png".into(), data: data.into() }
    }

    /// The image at a `data:` or web URL.
    pub fn from_url(url: String) -> Self {
        match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
            Some((media_type, data)) => Self::Inline { media_type: media_type.into(), data: data.into() },
            None => Self::Url(url),
        }
    }

    /// The image as a URL, unless it is in a provider's store.
    pub fn url(&self) -> Option<String> {
        match self {
            Self::Inline { media_type, data } => Some(format!("data:{media_type};base64,{data}")),
            Self::Url(url) => Some(url.clone()),
            Self::File(_) => None,
        }
    }

    /// A fingerprint of the file, or of its address.
    pub fn digest(&self) -> Digest {
        Digest::of(self.payload())
    }

    /// A copy whose longer side is `edge`, and its size; `None` if this one is no larger.
    pub fn shrunk(&self, edge: u32) -> Option<(Self, (u32, u32))> {
        let file = self.file().ok()??;
        let image =
            image::load_from_memory(&file).ok().filter(|image| image.width().max(image.height()) > edge)?;
        let small = image.thumbnail(edge, edge);
        // A photograph would grow as a PNG, and anything else would blur as a JPEG.
        let format = match image::guess_format(&file) {
            Ok(ImageFormat::Jpeg) => ImageFormat::Jpeg,
            _ => ImageFormat::Png,
        };
        let mut out = Cursor::new(Vec::new());
        small.write_to(&mut out, format).ok()?;
        Some((Self::from_file(out.get_ref()).ok()?, (small.width(), small.height())))
    }

    /// Reads the header alone: decoding a screenshot would take longer than compiling.
    pub(crate) fn measure(&self) -> Result<Picture> {
        let bytes = self.payload().len();
        let Some(file) = self.file()? else { return Ok(Picture { size: None, bytes }) };
        let mut reader = ImageReader::new(Cursor::new(file)).with_guessed_format().map_err(corrupt)?;
        reader.no_limits();
        let (width, height) = reader.into_dimensions().map_err(corrupt)?;
        if u64::from(width) * u64::from(height) > MAX_PIXELS {
            let message = format!("the image is {width}x{height}, over the limit of {MAX_PIXELS} pixels");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(Picture { size: Some((width, height)), bytes })
    }

    fn payload(&self) -> &str {
        let (Self::Inline { data: payload, .. } | Self::Url(payload) | Self::File(payload)) = self;
        payload
    }

    /// The file, if it is here and of a type that can be read.
    fn file(&self) -> Result<Option<Vec<u8>>> {
        match self {
            // Gemini takes HEIC and HEIF, for which there is no decoder here.
            Self::Inline { media_type, data } if !media_type.starts_with("image/hei") => {
                decode_base64(data).map(Some).map_err(corrupt)
            }
            _ => Ok(None),
        }
    }
}

/// Providers also take line breaks, and Gemini's SDK writes the URL-safe alphabet.
pub(crate) fn decode_base64(data: &str) -> std::result::Result<Vec<u8>, base64::DecodeError> {
    let cleaned = || data.replace(['\r', '\n'], "").replace('-', "+").replace('_', "/");
    BASE64.decode(data).or_else(|_| BASE64.decode(cleaned()))
}

fn corrupt(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Input, format!("corrupt image: {cause}"))
}
