fn main() {
    // `migrate!` notices changed files, but not new ones.
    println!("cargo::rerun-if-changed=sql");
}
