//! The kit for writing a Waybill matcher or transform in Rust.
//!
//! Either is one function in a `cdylib` crate, built with
//! `cargo build --release --target wasm32-unknown-unknown`. The kit also compiles
//! natively, so a unit test calls the function with a [`Message`] of its own.
//!
//! ```
//! use waybill_guest::{Error, Fields, Json, Matcher, Message, Verdict, register};
//!
//! register!(Matcher::new(confirmed).xpath("no", "/Confirmation/@OrderNo"));
//!
//! fn confirmed(message: &Message, args: &Json) -> Result<Verdict, Error> {
//!     let wanted = args["orderNo"].as_str().ok_or("orderNo is missing")?;
//!     Ok(message.field("no").is_some_and(|no| no == wanted).into())
//! }
//!
//! let message = Message { fields: Fields::given(&[("no", "A1")]), ..Message::default() };
//! let args = r#"{"orderNo": "A1"}"#.parse()?;
//! assert_eq!(confirmed(&message, &args)?, Verdict::Match);
//! # Ok::<(), Error>(())
//! ```
//!
//! A transform returns the messages to send:
//!
//! ```
//! use waybill_guest::{Error, Json, Message, Output, Transform, register};
//!
//! register!(Transform::new(split).json_array("Order/Line"));
//!
//! fn split<'a>(message: &Message<'a>, _: &()) -> Result<Vec<Output<'a>>, Error> {
//!     let order: Json = message.json().ok_or("not an order")?.parse()?;
//!     Ok(order["Line"].items().iter().map(|line| Output::new(line.to_string())).collect())
//! }
//!
//! let message = Message { value: Some(br#"{"Line": [1, 2]}"#), ..Message::default() };
//! assert_eq!(split(&message, &())?, [Output::new("1"), Output::new("2")]);
//! # Ok::<(), Error>(())
//! ```

#[doc(hidden)]
pub mod abi;
mod host;
mod json;
mod message;
mod module;
mod output;

pub use host::log;
pub use json::Json;
pub use message::{Fields, Header, Message, Time};
pub use module::{Args, Matcher, Module, Part, Transform};
pub use output::{Bytes, Content, Output};

/// Why a message failed, or why the arguments don't fit. `?` and `.into()`
/// make one from any error or string.
pub type Error = Box<dyn std::error::Error>;

/// The answer for one message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// The caller goes on waiting.
    NoMatch,
    /// The message is the one awaited.
    Match,
    /// A match, with a payload for the caller.
    MatchWith(Vec<u8>),
}

impl From<bool> for Verdict {
    fn from(matched: bool) -> Self {
        if matched { Self::Match } else { Self::NoMatch }
    }
}

/// Makes a [`Matcher`] or a [`Transform`] the module's function. Use it once, outside any function.
#[macro_export]
macro_rules! register {
    ($module:expr) => {
        const _: () = {
            ::std::thread_local! {
                static GUEST: ::std::cell::RefCell<$crate::abi::Guest> =
                    ::std::cell::RefCell::new($crate::abi::Guest::new(|| $module));
            }

            #[unsafe(no_mangle)]
            extern "C" fn waybill_v1_describe() -> u64 {
                GUEST.with_borrow(|guest| guest.describe())
            }

            #[unsafe(no_mangle)]
            extern "C" fn waybill_v1_field_names() -> u64 {
                GUEST.with_borrow(|guest| guest.field_names())
            }

            #[unsafe(no_mangle)]
            extern "C" fn waybill_v1_reserve(size: usize) -> *mut u8 {
                GUEST.with_borrow_mut(|guest| guest.reserve(size))
            }

            #[unsafe(no_mangle)]
            extern "C" fn waybill_v1_judge() -> u32 {
                GUEST.with_borrow_mut(|guest| guest.judge())
            }
        };
    };
}
