# A tag vX.Y.Z publishes the image and the chart to the repository variables' REGISTRY/REGISTRY_PATH.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
  packages: write
env:
  PLACE: ${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}
jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag is the project's version
        run: 'grep -qxF "appVersion: ${GITHUB_REF_NAME#v}" charts/modelrecipe/Chart.yaml'
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USER || github.actor }}
          password: ${{ secrets.REGISTRY_PASSWORD || github.token }}
      - name: Publish the image
        run: >-
          docker buildx build --push --platform linux/amd64,linux/arm64
          --tag "$PLACE/modelrecipe:${GITHUB_REF_NAME#v}" .
      - name: Publish the chart
        run: |
          yq -i '.image.repository = strenv(PLACE) + "/modelrecipe"' charts/modelrecipe/values.yaml
          helm package charts/modelrecipe
          helm push "modelrecipe-${GITHUB_REF_NAME#v}.tgz" "oci://$PLACE/charts"
