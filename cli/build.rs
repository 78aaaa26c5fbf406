fn main() {
    // Trained versions record the revision. A packaged crate has no repository, and so none.
    let git = |arguments: &[&str]| {
        let output = std::process::Command::new("git")
            .args(["--git-dir", "../.git"])
            .args(arguments)
            .output()
            .ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let revision = git(&["rev-parse", "--short=12", "HEAD"])
        .map(|commit| format!("+{commit}"))
        .unwrap_or_default();
    println!("cargo::rustc-env=PAXCAST_REVISION=paxcast {}{revision}", env!("CARGO_PKG_VERSION"));
    if std::path::Path::new("../.git/logs/HEAD").exists() {
        println!("cargo::rerun-if-changed=../.git/logs/HEAD");
    }

    println!("cargo::rerun-if-env-changed=LIBTORCH");
    // The program then finds libtorch where it was built, without LD_LIBRARY_PATH.
    if let (Some(_), Ok(libtorch)) =
        (std::env::var_os("CARGO_FEATURE_TORCH"), std::env::var("LIBTORCH"))
    {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{libtorch}/lib");
    }
}
