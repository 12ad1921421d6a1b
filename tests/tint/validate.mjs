// Validates every *.wgsl file of a folder with Tint, which is stricter than wgpu's naga. It needs no GPU.
//
//     npm install --prefix tests/tint --no-package-lock --ignore-scripts
//     node tests/tint/validate.mjs FOLDER [SOURCE...]
//
// `pytest --shaders=FOLDER` fills the folder. Each SOURCE is a file whose text must be part of some shader in it.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { create } from "webgpu";

// The null adapter has only WebGPU's least limits, and a shader is sized for the adapter that it was made for.
const OVER_A_LIMIT = /exceeds? the (maximum|limit)|larger than the maximum/;

// WGSL has no 64-bit types. They are naga's own, for adapters with the features.
const NOT_WGSL = /\bf64\b/;

async function errorIn(device, source) {
  // naga has no such directive, and Tint insists on it. It shares the first line, so that line numbers hold.
  const needsSubgroups = /\bsubgroup[A-Z]|@builtin\((num_)?subgroup/.test(source);
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code: (needsSubgroups ? "enable subgroups; " : "") + source });
  const invalidModule = await device.popErrorScope();
  if (invalidModule) return invalidModule.message;

  device.pushErrorScope("validation");
  device.createComputePipeline({ layout: "auto", compute: { module } });
  const invalidPipeline = await device.popErrorScope();
  return invalidPipeline && !OVER_A_LIMIT.test(invalidPipeline.message) ? invalidPipeline.message : null;
}

async function main(folder, ...sources) {
  if (!folder) {
    console.error("Usage: node validate.mjs FOLDER [SOURCE...]");
    return 1;
  }
  const names = readdirSync(folder).filter((name) => name.endsWith(".wgsl")).sort();
  if (!names.length) {
    console.error(`${folder} holds no .wgsl file.`);
    return 1;
  }
  const shaders = new Map(names.map((name) => [name, readFileSync(join(folder, name), "utf8")]));
  const missing = sources.filter((path) => {
    const part = readFileSync(path, "utf8");
    return ![...shaders.values()].some((shader) => shader.includes(part));
  });
  if (missing.length) {
    console.error(`No shader in ${folder} holds ${missing.join(", ")}.`);
    return 1;
  }
  // Dawn shuts down when this object is collected, and keeps Node running until then.
  globalThis.dawn = create(["backend=null", "enable-dawn-features=allow_unsafe_apis"]);
  const adapter = await globalThis.dawn.requestAdapter();
  const device = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });
  // A lost device reports no errors, so every later shader would pass.
  device.lost.then(({ message }) => {
    console.error(`Dawn's device was lost: ${message}`);
    process.exit(1);
  });

  let rejected = 0;
  const standard = [...shaders].filter(([, shader]) => !NOT_WGSL.test(shader.replace(/\/\/.*/g, "")));
  for (const [name, shader] of standard) {
    const error = await errorIn(device, shader);
    if (error) {
      console.log(`${name}: ${error.trim()}\n`);
      rejected += 1;
    }
  }
  const skipped = names.length - standard.length;
  console.log(`Tint rejected ${rejected} of ${standard.length} shaders, and was not shown ${skipped} that use f64.`);
  return rejected || !standard.length ? 1 : 0;
}

const status = await main(...process.argv.slice(2));
process.stdout.write("", () => process.exit(status)); // once a pipe has taken all of the report
