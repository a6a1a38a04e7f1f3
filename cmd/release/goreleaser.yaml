# build.sh sets the variables and fills bin/release. Dates, owners and modes are fixed, so that the
# same commit gives the same bytes on any machine.
version: 2
project_name: exo
dist: bin/release/dist
snapshot: {version_template: "{{ .Env.VERSION }}"}
checksum: {name_template: SHA256SUMS}

builds:
  - &build
    id: linux-amd64
    targets: [linux_amd64_v1]
    skip: '{{ not (contains .Env.PLATFORMS "linux/amd64") }}'
    main: ./cmd/exo
    flags: [-trimpath, "-overlay=bin/release/{{ .Os }}-{{ .Arch }}.json"] # That embeds what is prebuilt.
    ldflags: [-s -w]
    mod_timestamp: "{{ .Env.SOURCE_DATE_EPOCH }}"
  - {<<: *build, id: linux-arm64, targets: [linux_arm64_v8.0], skip: '{{ not (contains .Env.PLATFORMS "linux/arm64") }}'}
  - {<<: *build, id: darwin-arm64, targets: [darwin_arm64_v8.0], skip: '{{ not (contains .Env.PLATFORMS "darwin/arm64") }}', flags: [-trimpath]}
  - &app {<<: *build, id: app-linux-amd64, main: ./cmd/exo-app, binary: exo-app, flags: [-trimpath]}
  - {<<: *app, id: app-linux-arm64, targets: [linux_arm64_v8.0], skip: '{{ not (contains .Env.PLATFORMS "linux/arm64") }}'}
  - <<: *app
    id: app-darwin-arm64
    targets: [darwin_arm64_v8.0]
    skip: '{{ not (and (contains .Env.PLATFORMS "darwin/arm64") (eq .Runtime.Goos "darwin")) }}' # The menu bar needs Apple's SDK.
    env: [CGO_ENABLED=1, MACOSX_DEPLOYMENT_TARGET=14.0]

archives:
  - name_template: "exo_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    allow_different_binary_count: true
    builds_info: {owner: root, group: root, mode: 0755, mtime: "{{ .Env.DATE }}"}
    files:
      - {src: LICENSE, info: &file {owner: root, group: root, mode: 0644, mtime: "{{ .Env.DATE }}"}}
      - {src: README.md, info: *file}
      - {src: docs, info: *file}
      - {src: bin/release/THIRD_PARTY_LICENSES, strip_parent: true, info: *file}
      - {src: bin/release/completions/*, dst: completions, info: *file}
      - {src: "http/metrics/{alerts.yml,grafana.json}", dst: monitoring, info: *file}
      - {src: cmd/release/compose.yaml, strip_parent: true, info: *file}

nfpms:
  - id: packages
    formats: [deb, rpm]
    file_name_template: "exo_{{ .Version }}_{{ .Arch }}"
    section: science
    priority: optional
    maintainer: The exo developers
    license: Apache-2.0
    description: |-
      Joins computers into one cluster that serves language and image models
      Each node builds its runner's Python environment when it first serves a model.
    # The compiler tunes llama.cpp to the processor. The rest is for the app, and of no use on a server.
    suggests: [g++, xdg-utils, zenity, xclip]
    overrides:
      deb: {dependencies: [ca-certificates, libc6 (>= 2.35), libstdc++6 (>= 12)]}
      rpm: {dependencies: [ca-certificates, glibc >= 2.35, libstdc++ >= 12], suggests: [gcc-c++, xdg-utils, zenity, xclip]}
    rpm: {buildhost: localhost, summary: Joins computers into one cluster that serves language and image models}
    mtime: "{{ .Env.DATE }}"
    contents:
      - {src: bin/release/completions/exo.bash, dst: /usr/share/bash-completion/completions/exo, file_info: *file}
      - {src: bin/release/completions/exo.zsh, dst: /usr/share/zsh/vendor-completions/_exo, file_info: *file, packager: deb}
      - {src: bin/release/completions/exo.zsh, dst: /usr/share/zsh/site-functions/_exo, file_info: *file, packager: rpm}
      - {src: bin/release/completions/exo.fish, dst: /usr/share/fish/vendor_completions.d/exo.fish, file_info: *file}
      - {src: "http/metrics/{alerts.yml,grafana.json}", dst: /usr/share/exo/monitoring/, file_info: *file}
      - {src: cmd/exo-app/exo.desktop, dst: /usr/share/applications/, file_info: *file}
      - {src: cmd/exo-app/exo-app.svg, dst: /usr/share/icons/hicolor/scalable/apps/, file_info: *file}
      - {src: LICENSE, dst: /usr/share/doc/exo/copyright, file_info: *file}
      - {src: bin/release/THIRD_PARTY_LICENSES, dst: /usr/share/doc/exo/, file_info: *file}
      - {src: README.md, dst: /usr/share/doc/exo/, file_info: *file}
      - {src: docs, dst: /usr/share/doc/exo/docs, file_info: *file}
      - {src: cmd/release/compose.yaml, dst: /usr/share/exo/, file_info: *file}

dockers:
  - ids: [linux-amd64, packages]
    dockerfile: cmd/release/Dockerfile
    image_templates: ["exo:{{ .Version }}", "exo:latest"]
