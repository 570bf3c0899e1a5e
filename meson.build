project(
  'robic', 'c',
  version: '0.3.0.dev0',
  meson_version: '>=1.2',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)

subdir('_ext')

# A checkout that has been run holds bytecode, and install_subdir takes no patterns.
list_caches = '''
import glob, sys
for folder in ["", *glob.glob("**/", root_dir=sys.argv[1], recursive=True)]:
    print(folder + "__pycache__")
'''
package = meson.current_source_dir() / 'src/robic'
caches = run_command(py, '-c', list_caches, package, check: true).stdout().split()
install_subdir(
  'src/robic',
  install_dir: py.get_install_dir(),
  exclude_directories: caches,
  install_tag: 'python-runtime',
)
