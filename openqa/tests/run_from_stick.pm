# The node's /usr and its state are on the USB stick.
use Mojo::Base 'FastIOV::Test', -signatures;

sub run ($self, @) {
    $self->expect_equal("the disk of $_", $self->disks_of($_, 'TRAN'), 'usb') for qw(/ /dev/mapper/usr);
    return;
}

1;
