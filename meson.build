project(
  'robic', 'c',
  version: '0.1.0',
  meson_version: '>=1.2',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)

subdir('_ext')
install_subdir(
  'src/robic',
  install_dir: py.get_install_dir(),
  exclude_directories: [
    '__pycache__', 'datasets/__pycache__', 'results/__pycache__', 'simulation/__pycache__',
  ],
  install_tag: 'python-runtime',
)
