cc = meson.get_compiler('c')
cython = find_program('cython')

directives = [
  '-3', '--depfile', '-I', meson.current_source_dir(),
  '-X', 'cdivision=True,cpow=True,wraparound=False,initializedcheck=False,auto_pickle=False',
  '-X', 'boundscheck=' + (get_option('bounds_checks') ? 'True' : 'False'),
]

# Never -march=native or -ffast-math. The limits let loops over a constant p unroll completely.
flags = ['-fno-math-errno', '-fno-trapping-math', '-ffp-contract=fast']
if cc.get_id() == 'gcc'
  flags += [
    '--param=max-completely-peeled-insns=4000', '--param=max-completely-peel-times=24',
    '--param=max-peel-branches=400', '--param=inline-unit-growth=400',
    '--param=large-function-growth=800', '-fno-tree-vectorize', '-fschedule-insns',
    '-fsched-pressure', '-Wno-maybe-uninitialized',
  ]
else
  flags += ['-mllvm', '-unroll-threshold=4000', '-fno-slp-vectorize']
endif

modules = {'_cpu': ['cpu.pyx', []], '_kernels_baseline': ['kernels.pyx', []]}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma']
  modules += {
    '_kernels_avx2': ['kernels.pyx', avx2],
    '_kernels_avx512': ['kernels.pyx', avx2 + ['-mavx512f', '-mavx512dq', '-mavx512vl']],
  }
endif

foreach name, recipe : modules
  source = custom_target(
    input: recipe[0],
    output: name + '.c',
    depfile: name + '.c.dep',
    command: [cython, directives, '--module-name', 'robic.' + name, '@INPUT@', '-o', '@OUTPUT@'],
  )
  py.extension_module(
    name, source,
    c_args: flags + recipe[1],
    dependencies: cc.find_library('m', required: false),
    install: true,
    subdir: 'robic',
  )
endforeach
