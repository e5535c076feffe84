//! The `-ERR`s and statuses that code tells apart. An entry names its kind under the key `kind`.

use serde::Deserialize;

/// What an `-ERR` is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrKind {
    Permission(PermissionError),
    Auth(AuthError),
    MaxPayload,
    StaleConnection,
    SlowConsumer,
    InvalidPublishSubject,
    InvalidSubject,
    TlsRequired,
    #[default]
    Other,
}

/// What a `Permissions Violation` refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PermissionError {
    ReplySubject,
    Publish,
    TooManyTokens,
    SubscriptionRevoked,
    QueueSubscription,
    Subscription,
}

/// Why a login was refused or ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AuthError {
    Violation,
    Timeout,
    UserExpired,
    UserRevoked,
    AccountExpired,
}

/// What a status line is about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StatusKind {
    PullRefused(PullRefusal),
    /// JetStream refuses a direct get, a snapshot or a publish with a status, in place of a JSON error.
    ApiError,
    #[default]
    Other,
}

/// Why a consumer refused a pull.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PullRefusal {
    MaxBatch,
    MaxExpires,
    MaxBytes,
    MaxWaiting,
    MessageExceedsMaxBytes,
    PushConsumer,
    ConsumerDeleted,
    HeartbeatTooLarge,
    Malformed,
    PriorityGroupMissing,
    PriorityGroupUnknown,
    PriorityOutOfRange,
    NotOverflowConsumer,
    NotPinnedConsumer,
    RequiredApiLevel,
}
