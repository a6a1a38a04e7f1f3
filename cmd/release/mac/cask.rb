cask "exo-app" do
  version "@VERSION@"
  sha256 "@SHA256@"

  url "@URL@/exo_#{version}_app.zip"
  name "exo"
  desc "Joins computers into one cluster that serves language and image models"

  conflicts_with cask: "exo" # Python exo's app has the same name.
  depends_on arch: :arm64
  depends_on macos: :sonoma

  app "exo.app"
  binary "#{appdir}/exo.app/Contents/MacOS/exo"

  uninstall quit: "exo.app"

  caveats <<~EOS
    exo is not notarized. Open it once, then allow it under Privacy & Security.
    Run "exo uninstall" before you remove it, to stop its service and delete its engine.
  EOS
end
