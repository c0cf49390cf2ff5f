//! Actions that are made of closures.

use std::sync::Arc;

use crate::patch::{Action, Call, Handler};

/// An action that runs `enter` before the function.
pub fn on_entry(enter: impl Fn(&mut Call) + Send + Sync + 'static) -> Action {
    struct Before<F>(F);
    impl<F: Fn(&mut Call) + Send + Sync + 'static> Handler for Before<F> {
        fn enter(&self, call: &mut Call) {
            self.0(call);
        }
    }
    Action::Enter(Arc::new(Before(enter)))
}

/// An action that runs `exit` after the function.
pub fn on_exit(exit: impl Fn(&mut Call) + Send + Sync + 'static) -> Action {
    around(|_| (), exit)
}

/// An action that runs `enter` before the function, and `exit` after it.
pub fn around(
    enter: impl Fn(&mut Call) + Send + Sync + 'static,
    exit: impl Fn(&mut Call) + Send + Sync + 'static,
) -> Action {
    struct Around<E, X>(E, X);
    impl<E, X> Handler for Around<E, X>
    where
        E: Fn(&mut Call) + Send + Sync + 'static,
        X: Fn(&mut Call) + Send + Sync + 'static,
    {
        fn enter(&self, call: &mut Call) {
            self.0(call);
        }

        fn exit(&self, call: &mut Call) {
            self.1(call);
        }
    }
    Action::Around(Arc::new(Around(enter, exit)))
}
