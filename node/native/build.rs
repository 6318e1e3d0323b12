//! Links the library as Node.js wants an addon linked.

fn main() {
    napi_build::setup();
}
