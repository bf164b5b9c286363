// Loaded with `node --import`. Replaces the two modules that ComfyUI's front end serves to the pack.
import { registerHooks } from "node:module";

registerHooks({
  resolve(specifier, context, resolveDefault) {
    if (!/\/scripts\/(api|app)\.js$/.test(specifier)) return resolveDefault(specifier, context);
    return { url: new URL("./mock_comfyui.js", import.meta.url).href, shortCircuit: true };
  },
});
