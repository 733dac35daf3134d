<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>app.halfwise.Halfwise</id>
  <name>Halfwise</name>
  <summary>See where a PyTorch model breaks in low precision</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <project_license>GPL-3.0-or-later</project_license>
  <description>
    <p>
      Open a checkpoint, drag its modules between fp16, bf16, fp32 and fp64, and run it. Halfwise shows which operation
      overflows, how far the outputs are off and whether the model still trains, and then exports it.
    </p>
  </description>
  <launchable type="desktop-id">halfwise.desktop</launchable>
  <provides>
    <binary>halfwise</binary>
    <mediatype>application/x-halfwise-project</mediatype>
    <mediatype>application/x-safetensors</mediatype>
    <mediatype>application/x-pytorch-checkpoint</mediatype>
    <mediatype>application/x-pytorch-program</mediatype>
  </provides>
  <content_rating type="oars-1.1"/>
</component>
